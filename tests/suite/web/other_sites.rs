//! Each way in which another site's page can have a browser send a request.

use std::io::{self, Write};
use std::net::TcpStream;

use drover_tests::{Browser, Cluster, Config, Job, SimNode, assert_contains, until};

use super::visit;

/// A name of the server's own. Browsers say less about a request to a name on plain HTTP.
const OWN_NAME: &str = "drover.test";

#[test]
fn another_site_reads_and_changes_nothing_through_a_browser() {
    let cluster = Cluster::with(1, &format!("ui {{ allowed_hosts = [{OWN_NAME:?}] }}"));
    let (server, api) = (&cluster[0], cluster[0].api());
    let node = SimNode::ready("n1", server);
    api.run(&Job::service("web"));
    let alloc = node.await_allocs(1)[0];
    // It serves as the other site, since its refusal is a page with no policy.
    let other = Config::server("other").hcl("ui { enabled = false }").start();
    let other_site = format!("http://{}/ui/", other.address().http);
    assert_contains!(other.api().get("/").text, "turned off");

    let (address, port) = (server.address().http, server.address().http.port());
    let job = Job::idle("planted").request();
    let post = |to: &str, how: &str| {
        format!(
            "const how = {{ method: 'POST', body: JSON.stringify({job}), {how} }};
             return fetch('{to}/v1/jobs', how).then((it) => it.status || it.type, () => 'blocked')"
        )
    };
    let open_socket = |host: &str| {
        format!(
            r#"const path = '/v1/client/allocation/{alloc}/exec?task=main&command=["true"]';
               const socket = new WebSocket('ws://{host}' + path);
               return new Promise((tell) => socket.onopen = socket.onerror = (it) => tell(it.type))"#
        )
    };
    let browser = visit(server, "/ui/");
    for host in [address.to_string(), format!("{OWN_NAME}:{port}")] {
        let site = format!("http://{host}");
        browser.open(&other_site);
        browser.sees("body", &["turned off"]);
        for how in ["mode: 'no-cors'", "mode: 'no-cors', referrerPolicy: 'no-referrer'"] {
            assert_eq!(browser.run(&post(&site, how)), "opaque", "it reaches the server");
        }
        assert_eq!(browser.run(&post(&site, "headers: { 'X-Nomad-Token': 'x' }")), "blocked");
        assert_eq!(browser.run(&open_socket(&host)), "error");
        assert_is_not_framed(&browser, &site);

        browser.run(&format!(
            "const form = Object.assign(document.createElement('form'), {{ method: 'POST' }});
             form.action = '{site}/v1/node/{}/purge';
             document.body.appendChild(form).submit()",
            node.id()
        ));
        browser.sees("body", &["a page from another site may not change anything"]);
        for path in [format!("gc?node_id={}", node.id()), format!("allocation/{alloc}/gc")] {
            browser.open(&other_site);
            browser.run(&format!("location = '{site}/v1/client/{path}'"));
            browser.sees("body", &["a browser may not change anything with GET"]);
        }
        // Now at the server's own origin, the same socket opens.
        assert_eq!(browser.run(&open_socket(&host)), "open");
    }

    // A site that points its own name at the server has its origin.
    let rebound = format!("rebound.test:{port}");
    browser.open(&format!("http://{rebound}/v1/regions"));
    assert_eq!(browser.run(&post("", "headers: { 'X-Nomad-Token': 'x' }")), 403);
    assert_eq!(browser.run(&open_socket(&rebound)), "error");
    let disguise = "{ headers: { 'User-Agent': 'curl/8', 'Accept-Language': '' } }";
    for (path, how) in
        [("vars", "{}"), ("operator/snapshot", "{}"), ("operator/snapshot", disguise)]
    {
        let read = format!("return fetch('/v1/{path}', {how}).then((it) => it.text())");
        assert_contains!(browser.run(&read).to_string(), "may not read anything", "allowed_hosts");
    }
    // A tool that uses such a name is no page.
    let mut tool = TcpStream::connect(address).unwrap();
    write!(tool, "GET /v1/jobs HTTP/1.0\r\nHost: {rebound}\r\nUser-Agent: curl/8\r\n\r\n").unwrap();
    assert_contains!(io::read_to_string(tool).unwrap(), "200 OK", "web");
    assert_eq!(api.column("/v1/jobs", "ID"), ["web"]);
    assert_eq!(api.node(node.id())["Status"], "ready");

    browser.open(&format!("http://{OWN_NAME}:{port}/ui/"));
    assert_eq!(browser.run(&post("", "")), 200);
    assert_eq!(api.column("/v1/jobs", "ID"), ["planted", "web"]);
}

fn assert_is_not_framed(browser: &Browser, site: &str) {
    browser.errors();
    browser.run(&format!(
        "const frame = Object.assign(document.createElement('iframe'), {{ src: '{site}/ui/' }});
         await new Promise((tell) => document.body.appendChild(frame).onload = tell)"
    ));
    until("the frame to be refused", || {
        browser.errors().iter().any(|error| error.contains("frame-ancestors"))
    });
}
