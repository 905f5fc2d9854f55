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
    }
}

/// Answers what the template asks, until it asks nothing new.
fn render(template: &Template, error_on_missing_key: bool) -> String {
    let env = |name: &str| (name == "NOMAD_TASK_NAME").then(|| "main".to_owned());
    let mut answers = BTreeMap::new();
    loop {
        let rendering =
            template.render(&Inputs { env: &env, answers: &answers, error_on_missing_key });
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
        ("\n{{ if 0 }}{{ key \"a\" }}{{ end }}", r#"line 2: the function "key" is not supported"#),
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
