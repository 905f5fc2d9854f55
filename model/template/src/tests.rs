use std::sync::Arc;

use drover_model::{Variable, from_json};
use serde_json::json;

use super::*;

/// What a cluster with one variable and one service would say.
fn answer(query: &Query) -> Answer {
    let items = json!({"user": "ann", "a-b": "1"});
    let variable = json!({"Namespace": "default", "Path": "nomad/jobs/tour", "Items": items});
    let variable: Variable = from_json(variable).unwrap();
    let instance = json!({
        "ServiceName": "db", "Address": "192.0.2.1", "Port": 5432, "Tags": ["b", "a"],
        "Datacenter": "dc1", "JobID": "db",
    });
    match query {
        Query::Variable { path, .. } | Query::Variables { prefix: path, .. } => {
            Answer::Variables(Vec::from_iter((*path == variable.meta.path).then_some(variable)))
        }
        Query::Service { name, .. } => {
            let found = (name == "db").then(|| Arc::new(from_json(instance).unwrap()));
            Answer::Instances(Vec::from_iter(found))
        }
        Query::Services => {
            Answer::Services([("db".into(), ["a".into(), "b".into()].into())].into())
        }
        Query::Interfaces => {
            let network = ("10.1.2.3".parse().unwrap(), 8);
            let flags = [InterfaceFlag::Up].into_iter().collect();
            Answer::Interfaces(vec![InterfaceAddress::new("eth7", network, flags, true)])
        }
        elsewhere => Answer::Json(outside(&elsewhere.to_string()).into()),
    }
}

/// What Consul and Vault would say.
fn outside(query: &str) -> serde_json::Value {
    let entry = |node: &str, address: &str, check: &str, status: &str| {
        json!({
            "Node": {"Node": node, "Address": "10.0.0.1"},
            "Service": {"Service": "db", "Address": address, "Port": 1, "Tags": [node]},
            "Checks": [{"CheckID": "serfHealth", "Status": "passing"}, {"CheckID": check, "Status": status}],
        })
    };
    match query {
        "kv.block(a/b)" | "kv.block(a/b@eu)" => json!([{"Key": "a/b", "Value": "aGk="}]),
        "kv.block(a/e)" => json!([{"Key": "a/e", "Value": null}]),
        "kv.list(a)" => json!([{"Key": "a/"}, {"Key": "a/b", "Value": "aGk="}, {"Key": "a/c/d"}]),
        "health.service(db)" => json!([
            entry("n2", "10.0.0.2", "c", "passing"),
            entry("n1", "", "c", "passing"),
            entry("n3", "10.0.0.3", "c", "warning"),
            entry("n4", "10.0.0.4", "_node_maintenance", "critical"),
        ]),
        "catalog.services()" => json!({"web": ["b", "a"], "db": []}),
        "vault.read(kv/a)" | "vault.write(pki/a)" => json!({"data": {"n": 12_345_678}}),
        "vault.write(pki/b)" => json!({"data": {"certificate": "C", "private_key": "K"}}),
        "file(local/a)" => json!("text"),
        "vault.list(kv)" => json!({"data": {"keys": ["a", "b/"]}}),
        _ => json!(null),
    }
}

/// Answers what the template asks, until it asks nothing new.
fn render(template: &Template, error_on_missing_key: bool) -> String {
    let env = |name: &str| (name == "NOMAD_TASK_NAME").then(|| "main".to_owned());
    let mut answers = BTreeMap::new();
    loop {
        let now = Timestamp::default() + drover_model::Span::secs(86_461);
        let rendering =
            template.render(&Inputs { env: &env, answers: &answers, error_on_missing_key, now });
        let known = answers.len();
        answers.extend(rendering.asked.iter().map(|query| (query.clone(), answer(query))));
        match rendering.output {
            Output::Missing(_) if answers.len() > known => {}
            Output::Missing(queries) => return format!("missing {}", queries.first().unwrap()),
            Output::Failed(error) => return error.to_string(),
            Output::Text(text) => return text,
        }
    }
}

fn outcome(source: &str) -> String {
    Template::parse(source, "", "").map_or_else(|error| error.to_string(), |it| render(&it, true))
}

#[test]
fn the_tour_comes_out_as_on_a_stock_client() {
    let tour = Template::parse(include_str!("../testdata/tour.tpl"), "", "").unwrap();
    let (rendered, expected) = (render(&tour, false), include_str!("../testdata/tour.txt"));
    rendered.lines().zip(expected.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(rendered, expected);
}

#[test]
fn consul_vault_and_the_common_functions_give_what_they_should() {
    #[rustfmt::skip]
    let cases = [
        (r#"{{ key "/a/b" }}{{ key "a/b@eu" }}{{ key "a/e" }}"#, "hihi"),
        (r#"{{ key "x" }}"#, "missing kv.block(x)"),
        (r#"{{ keyOrDefault "x" "1" }} {{ keyOrDefault "a/e" "2" }} {{ keyExists "a/e" }}"#, "1 2 true"),
        (r#"{{ range ls "a" }}{{ .Key }}={{ .Value }};{{ end }}{{ range tree "a" }}{{ .Key }};{{ end }}"#, "b=hi;b;c/d;"),
        (r#"{{ safeLs "x" }}"#, "missing kv.list(x)"),
        (r#"{{ range service "db" }}{{ .Address }}:{{ .Port }} {{ end }}"#, "10.0.0.1:1 10.0.0.2:1 "),
        (r#"{{ range service "db|warning,maintenance" }}{{ .Node }}{{ end }}"#, "n3n4"),
        (r#"{{ range service "n4.db" "any" }}{{ .Status }}{{ index .ServiceMeta "x" }}{{ end }}"#, "maintenance"),
        (r#"{{ range $tag, $all := service "db" | byTag }}{{ $tag }}{{ len $all }}{{ end }}"#, "n11n21"),
        (r#"{{ range services }}{{ .Name }}{{ .Tags }}{{ end }}"#, "db[]web[a b]"),
        (r#"{{ (secret "/kv/a").Data.n }} {{ secrets "kv/" }}"#, "12345678 [a b/]"),
        (r#"{{ (secret "pki/a" "name=x").Data.n }}"#, "12345678"),
        (r#"{{ with pkiCert "pki/b" "name=x" }}{{ .Cert }}{{ .Data.Key }}{{ .CA }}{{ end }}"#, "C\nK\n"),
        (r#"{{ file "local/a" }}"#, "text"),
        (r#"{{ parseJSON `{"a":[{"b":1,"c":[]},["no"]],"d":{"e":"f: g","h":null}}` | toYAML }}"#,
         "a:\n- b: 1\n  c: []\n- - \"no\"\nd:\n  e: \"f: g\"\n  h: null"),
        (r#"{{ with secret "x" }}{{ end }}"#, "missing vault.read(x)"),
        (r#"{{ sockaddr "GetPrivateInterfaces | attr \"name\"" }}"#, "eth7"),
        (r#"{{ timestamp }} {{ timestamp "unix" }} {{ timestamp "20060102%" }}"#, "1970-01-02T00:01:01Z 86461 19700102%"),
        (r#"{{ toTitle "a b-c" }} {{ md5sum "" }}"#, "A B-C d41d8cd98f00b204e9800998ecf8427e"),
        (r#"{{ containsAll (split "," "a,b") (split "," "b,c,a") }}"#, "true"),
    ];
    for (source, expected) in cases {
        assert_eq!(outcome(source), expected, "{source}");
    }
}

#[test]
fn a_template_says_what_a_worker_needs_for_it() {
    use WorkerFeature::{AllTemplateFunctions, Consul, Vault};
    let needs = |source| Template::needs(source, "", "");
    assert_eq!(needs("{{ env 1 }}"), []);
    let both = [(Consul, "key".to_owned()), (Vault, "secret".to_owned())];
    assert_eq!(needs("{{ secret 1 }}{{ key 1 }}"), both);
    assert_eq!(needs("{{ key 1 }}{{ plugin 1 }}"), [(AllTemplateFunctions, "plugin".to_owned())]);
}

#[test]
fn delimiters_can_be_chosen() {
    let template = Template::parse("{{ a }} [[- 1 -]] b", "[[", "]]").unwrap();
    assert_eq!(render(&template, false), "{{ a }}1b");
}

#[test]
fn what_cannot_be_rendered_says_why() {
    #[rustfmt::skip]
    let cases = [
        (r#"{{ (nomadVar "a@b").c | parseInt }}"#, "missing nomad.var.block(a@b)"),
        (r#"{{ nomadVarListSafe "a" }}"#, "missing nomad.var.list(a)"),
        ("\n{{ if 0 }}{{ plugin \"a\" }}{{ end }}", r#"line 2: the function "plugin" is not supported"#),
        (r#"{{ (nomadVar "nomad/jobs/tour").absent }}"#, r#"line 1: a map has no "absent""#),
        (r#"{{ mustEnv "X" }}"#, "line 1: error calling mustEnv: required environment variable X"),
        ("{{ 1 | divide 0 }}", "line 1: error calling divide: the result is too large, or divided"),
        (r#"{{ printf "%d" "a" }}"#, "line 1: error calling printf: expected an integer, not text"),
        ("{{ if 1 }}{{ $a := 1 }}{{ end }}\n{{ $a }}", r#"line 2: undefined variable "$a""#),
        ("{{ if 1 }}", "line 1: a block has no end"),
        ("{{ end }}", "line 1: unexpected end"),
        ("{{ break }}", "line 1: break outside range"),
        ("{{ 1 ", "line 1: unclosed action"),
        ("{{ (1 }}", "line 1: unclosed ("),
        ("{{ \"a }}", "line 1: unterminated quoted string"),
    ];
    for (source, expected) in cases {
        let outcome = outcome(source);
        assert!(outcome.starts_with(expected), "{source}: {outcome}");
    }
}

#[test]
fn depth_size_and_work_are_bounded() {
    let doubling = r#"{{ $a := "a" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}"#;
    for (source, expected) in [
        (&*format!("{{{{ {}", "(".repeat(100_000)), "nested more than"),
        (&"{{ if 1 }}".repeat(100_000), "nested more than"),
        (r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#, "nested more than"),
        (doubling, "text is longer than"),
        (r#"{{ indent 99999999999 "a" }}"#, "text is longer than"),
        (r#"{{ $a := indent 999999 "a" }}{{ range 999 }}{{ len $a }}{{ end }}"#, "too much work"),
        (r#"{{ indent 8000000 "a" | printf "a%s" | split "" | len }}"#, "too much work"),
        (r#"{{ indent 999999 "a" | replaceAll " " "{}," | parseJSON }}"#, "too much work"),
        (r#"{{ range 9999 }}{{ regexMatch (print .) "" }}{{ end }}"#, "too much work"),
        (r#"{{ range 999 }}{{ nomadService (print .) }}{{ end }}"#, "256 variables and services"),
    ] {
        let outcome = outcome(source);
        assert!(outcome.contains(expected), "{source:.60}: {outcome:.99}");
    }
}

#[test]
fn a_template_that_is_cut_anywhere_renders_or_names_a_line() {
    for line in include_str!("../testdata/tour.tpl").lines() {
        for at in (0..line.len()).filter(|at| line.is_char_boundary(*at)) {
            let source = format!("{}é}}}}{}", &line[..at], &line[at..]);
            match Template::parse(&source, "", "") {
                Ok(template) => drop(render(&template, true)),
                Err(error) => assert!(error.to_string().starts_with("line 1: "), "{error}"),
            }
        }
    }
}
