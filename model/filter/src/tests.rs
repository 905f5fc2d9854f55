use std::cell::Cell;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Error, Filter, Lazy};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Row {
    name: &'static str,
    priority: i32,
    time: i64,
    stop: bool,
    periodic: Option<Group>,
    datacenters: Vec<&'static str>,
    groups: Vec<Group>,
    meta: Value,
    #[serde(skip_serializing_if = "str::is_empty")]
    parent: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Group {
    name: &'static str,
    #[serde(flatten)]
    extra: Value,
}

fn row() -> Row {
    let group = |name, ports: &[u16]| Group { name, extra: json!({"Ports": ports}) };
    Row {
        name: "web",
        priority: 50,
        time: 1_700_000_000_000_000_001,
        stop: false,
        periodic: None,
        datacenters: vec!["dc1", "dc2"],
        groups: vec![group("a", &[80, 443]), group("b", &[])],
        meta: json!({"team": "a \"b\"", "x.y/z": "é"}),
        parent: "",
    }
}

fn verdict(text: &str) -> Result<bool, Error> {
    text.parse::<Filter>()?.matches(&[&row()], &|| true)
}

#[test]
fn each_expression_holds_and_its_opposite_does_not() {
    for text in [
        r#"Name == "web" and Name==web and Name != `we` and Name == "w\x65\u0062""#,
        r#"Priority == 50 and Priority == "50" and Priority == 50.0 and Priority != -1"#,
        "Time == 1700000000000000001 and Time != 1700000000000000000",
        r#"Stop == false and Stop == "F" and Stop != 1"#,
        r#"e in Name and Name contains "eb" and Name not contains x"#,
        "dc1 in Datacenters and dc not in Datacenters and 443 in Groups.0.Ports",
        r#"team in Meta and Meta.team == "a \"b\"" and Meta["x.y/z"] == é"#,
        r#""/Meta/x.y~1z" == "é" and Groups["1"].Name == b and Groups[1].Name == b"#,
        r"Name matches `^[\w-.]+\Qb\E$`",
        r#"Name matches "^w.b$" and Name not matches `\d`"#,
        "Periodic is nil and Groups is not nil and Groups.1.Ports is empty and Name is not empty",
        r#"Meta.none != "" and Meta.none is empty and a not in Meta.none and Meta.none.x != 1"#,
        "Periodic.Name != a and Datacenters.2 != dc3",
        r#"Parent == "" and Parent is empty and Groups.0.Vault is nil and Groups.0.Count == 0"#,
        "Name == web or Name == x and Stop == true",
        "not (Name == x or Stop == true) and not not Name == web",
        "Name == web or Unknown == 1",
        "any Groups as group { group.Name == b } and all Datacenters as dc { dc contains dc }",
        "any Groups as at, g { at == 0 and any g.Ports as g { g == 80 and Name == web } }",
        "any Meta as key { key == team } and any Meta as _, value { value == é }",
        "all Meta.none as x { x == 1 } and not any Periodic as x { x == 1 }",
    ] {
        assert_eq!(verdict(text), Ok(true), "{text}");
        assert_eq!(verdict(&format!("not ({text})")), Ok(false), "{text}");
    }
}

#[test]
fn a_mistake_is_named() {
    let patterns = ["Name matches a"; 17].join(" or ");
    for (text, expected) in [
        (" ", "expected a field or a value at column 2"),
        ("Priority > 4", "expected ==, !=, is, in, contains or matches at column 10"),
        ("Name == é AND Stop == false", "expected the end at column 11"),
        ("(Name == web", "expected ) at column 13"),
        (r#"Name == "web"#, "expected a closing quote"),
        (r#"Name == "\xé""#, "expected a known escape"),
        (r#""web" == Name"#, r#""web" stands where a field must"#),
        ("name == web", "there is no field name"),
        ("Groups.Name == a", "there is no field Groups.Name"),
        ("Priority == high", r#"Priority is a number, and cannot equal "high""#),
        ("Datacenters == dc1", "Datacenters is a list, and cannot equal"),
        ("any Name as x { x == 1 }", "Name is not a list or a map"),
        (r#"Name matches "(""#, "unclosed group"),
        (r#"Name matches "(a{1000}){1000}""#, "exceeds size limit"),
        (&patterns, "more than 16 patterns"),
        (&"(".repeat(10_000), "nested more than 32 deep"),
        (&"not ".repeat(100), "nested more than 32 deep"),
        (&"x".repeat(20_000), "more than 16384 bytes"),
    ] {
        let error = verdict(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text:.60}: {error}");
    }
}

#[test]
fn the_first_part_with_the_field_answers_and_later_ones_are_not_built() {
    let unwanted = Lazy(|| -> Value { panic!("it was built") });
    let filter: Filter = "Name == other and Priority == 50".parse().unwrap();
    let parts: [&dyn crate::Fields; 3] = [&json!({"Name": "other"}), &row(), &unwanted];
    assert_eq!(filter.matches(&parts, &|| true), Ok(true));
}

#[test]
fn endless_work_can_be_stopped() {
    let text = "any Datacenters as x { ".repeat(30) + "x == none" + &"}".repeat(30);
    let steps = Cell::new(0);
    let may_go_on = || steps.replace(steps.get() + 1) < 1000;
    let stopped = text.parse::<Filter>().unwrap().matches(&[&row()], &may_go_on);
    assert_eq!(stopped, Err(Error::Interrupted));
}
