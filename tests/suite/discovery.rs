//! Agents that are given no addresses, and find them.

use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::mpsc;
use std::{fs, thread};

use drover_tests::{Address, Api, Config, Consul, PATIENCE, assert_contains, until};

#[test]
fn servers_and_clients_with_no_addresses_form_a_cluster_through_consul() {
    let consul = Consul::start();
    let _worker = Config::worker("w1", &[]).hcl(consul.block()).spawn();
    let server = |name, block| Config::server(name).expect(3).hcl(block).start();
    let mut servers = [
        server("s1", consul.block()),
        server("s2", consul.block()),
        server("s3", consul.socket_block()),
    ];
    let api = servers[0].api();
    api.await_voters(3);
    let _client = Config::stock_client("c1", &[]).hcl(consul.block()).start();
    api.await_node("c1", "ready");
    api.await_node("w1", "ready");

    let addresses = servers.each_ref().map(|server| server.address());
    for (tag, ports) in [
        ("http", addresses.map(|it| it.http)),
        ("rpc", addresses.map(|it| it.rpc)),
        ("serf", addresses.map(|it| it.gossip)),
    ] {
        let mut expected = ports.map(|address| address.to_string());
        expected.sort();
        until(&format!("the {tag} checks to pass"), || consul.healthy("nomad", tag) == expected);
    }
    servers[2].terminate();
    until("the stopped server to leave the catalog", || {
        let listed = consul.api().get("/v1/catalog/service/nomad").json();
        listed.as_array().unwrap().len() == 6
    });
}

const SECRET: &str = "not-a-real-key";

/// Stands in for EC2. It refuses the first call, and then lists one instance. Gives its address, and
/// the head of each request.
fn mock_ec2(instance: IpAddr) -> (SocketAddr, mpsc::Receiver<String>) {
    let listener = TcpListener::bind(Address::fresh().http).unwrap();
    let (address, (heard, requests)) = (listener.local_addr().unwrap(), mpsc::channel());
    let refusal = format!(
        "<Response><Errors><Error><Code>AuthFailure</Code><Message>{SECRET}</Message></Error>\
         </Errors></Response>"
    );
    let listing = format!(
        "<DescribeInstancesResponse><reservationSet><item><instancesSet><item><privateIpAddress>\
         {instance}</privateIpAddress></item></instancesSet></item></reservationSet>\
         </DescribeInstancesResponse>"
    );
    thread::spawn(move || {
        for (number, mut stream) in listener.incoming().flatten().enumerate() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            let (status, body) = if number == 0 { (401, &refusal) } else { (200, &listing) };
            let reply =
                format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\n\r\n{body}", body.len());
            if stream.write_all(reply.as_bytes()).is_err() || heard.send(head).is_err() {
                break;
            }
        }
    });
    (address, requests)
}

#[test]
fn retry_join_asks_a_command_and_ec2_and_logs_no_secret() {
    // EC2 gives no ports, so this server has the default ones.
    let Address { http, .. } = Address::fresh();
    let [rpc, gossip] = [4647, 4648].map(|port| SocketAddr::new(http.ip(), port));
    let first = Config::server("s1").at(Address { http, rpc, gossip }).expect(3).start();
    let (endpoint, requests) = mock_ec2(http.ip());
    let aws = format!(
        "provider=aws endpoint=http://{endpoint} region=test-1 access_key_id=mock \
         secret_access_key={SECRET} tag_key=role tag_value=\"a server\""
    );

    let second = Config::server("s2").expect(3).join([&aws]).hcl(r#"log_level = "debug""#).start();
    let commands = [format!("exec=false {SECRET}"), format!("exec=echo {gossip}")];
    let third = Config::server("s3").expect(3).join(commands).start();
    first.api().await_voters(3);
    let join = format!("client {{ server_join {{ retry_join = [{aws:?}] }} }}");
    let worker = Config::worker("w1", &[]).hcl(join).spawn();
    first.api().await_node("w1", "ready");

    assert_contains!(
        requests.recv_timeout(PATIENCE).unwrap(),
        "Filter.1.Name=tag%3Arole&Filter.1.Value.1=a%20server",
        "Credential=mock/",
        "/test-1/ec2/aws4_request"
    );
    second.await_log(
        "provider=aws tag_key=role tag_value=a server failed: EC2 answered 401 AuthFailure",
    );
    for agent in [&second, &third, &worker] {
        assert!(!agent.log().contains(SECRET), "{}", agent.log());
    }

    // Whoever may call the API must not get to run a command.
    let marker = first.dir().join("ran");
    first.drover(&["server", "join", &format!("exec=touch {}", marker.display())]).failed();
    assert!(!marker.exists());
}

#[test]
fn templates_choose_the_addresses() {
    let (own, other) = (Address::fresh(), Address::fresh().http);
    let IpAddr::V4(ip) = other.ip() else { panic!("not IPv4") };
    let template = format!(
        r#"{} {{{{ GetAllInterfaces | include "name" "^lo$" | limit 1 | math "network" "+{}" | attr "address" }}}}"#,
        own.http.ip(),
        ip.to_bits() & 0xff_ffff
    );
    let config = Config::server("s1").at(own).expect(1);
    let _server = config.hcl(format!("addresses {{ http = {template:?} }}")).start();
    until("the second address to answer", || Api::new(other).leader().is_some());

    let absent = r#"advertise { rpc = "{{ GetInterfaceIP \"absent\" }}" }"#;
    let mut lost = Config::server("s2").expect(1).hcl(absent).spawn();
    assert!(!lost.await_exit().success());
    assert_contains!(lost.log(), "advertise.rpc is a template that fails on this machine");
    let checked = lost.drover(&["config", "validate", "config"]);
    assert_contains!(checked.stderr, "fails on this machine");
    checked.ok();
}

#[test]
fn validate_warns_of_a_server_that_cannot_find_its_peers() {
    let server = Config::server("s1").expect(3).prepare();
    let warnings = || {
        let checked = server.drover(&["config", "validate", "config"]);
        let warnings = checked.stderr.clone();
        checked.ok();
        warnings
    };
    assert_contains!(warnings(), "no way to find its peers");
    fs::write(server.dir().join("config/consul.json"), r#"{"consul": {},}"#).unwrap();
    assert!(!warnings().contains("no way to find"));
}
