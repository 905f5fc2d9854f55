use super::*;

/// The tree on one line, with lists of blocks flattened as readers see them.
fn outline(value: &Value) -> String {
    match (value.entries(), value) {
        (Ok(entries), _) => {
            let entries = entries.iter().map(|e| format!("{}={}", e.key, outline(&e.value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(" "))
        }
        (_, Value::List(items)) => format!("{:?}", items.iter().map(outline).collect::<Vec<_>>()),
        _ => value.text().unwrap().to_owned(),
    }
}

fn read(source: &str) -> String {
    parse(source, "f").map_or_else(|error| error.to_string(), |all| outline(&Value::Block(all)))
}

#[test]
fn every_spelling_gives_one_tree() {
    for source in [
        r#"a "b" { c = 1 d = true }"#,
        r#"a b { c = 0x1, "d" = "true", }"#,
        "a = { b = {\n c = 1 # one\n /* two */ d = true // three\n} }",
        "\u{feff}a {\r\n b {\r\n c = 1\r\n d = true\r\n }\r\n}\r\n",
        "# old line endings\ra b {\r c = 1\r d = true\r}",
        r#"{"a": {"b": {"c": 1, "d": true, "e": null}}}"#,
        r#"{"a": [{"b": [{"c": 1}, {"d": true}]}]}"#,
        "{\"a\": [{\"b\": {\"c\": 1, \"d\": true,\n}}, ],}",
    ] {
        assert_eq!(read(source), "{a={b={c=1 d=true}}}", "{source}");
    }
}

#[test]
fn values_keep_their_text() {
    for (source, expected) in [
        (r#"a = "é\t\"\u00e9\\""#, "{a=é\t\"é\\}"),
        (r#"a = "${f("x")}""#, r#"{a=${f("x")}}"#),
        (r#"{"a": "${"}"#, "{a=${}"),
        (r#"{"a": "\",}\\",}"#, r#"{a=",}\}"#),
        ("a = [1, -2.5,\n\"x\",]", r#"{a=["1", "-2.5", "x"]}"#),
        ("a = <<E\r\n x\r\nE\r\nb = 1", "{a= x\n b=1}"),
        ("a = <<-E\n   x\n  y\n  E", "{a= x\ny\n}"),
    ] {
        assert_eq!(read(source), expected);
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (source, expected) in [
        ("\na {\nb = 1\n", "f:2: this block has no closing }"),
        ("a = \"x\nb = 1", "f:1: this text has no closing quote"),
        ("a = 30s", "f:1: this value is not a number, true or false; put text in quotes"),
        ("a\nb = 1", "f:1: \"a\" needs = and a value, or a block in braces"),
        ("a = [1 2]", "f:1: expected a comma or ], found '2'"),
        ("a =", "f:1: expected a value, found the end of the file"),
        ("a = <<E\nx", "f:1: this heredoc has no closing marker"),
        ("/*/", "f:1: this comment has no */"),
        (r#"a = "C:\data""#, r"f:1: this text has an unknown escape; write a backslash as \\"),
        ("{\n\"a\" 1}", "f:2: invalid JSON: expected `:` at line 2 column 5"),
    ] {
        assert_eq!(read(source), expected);
    }
}

#[test]
fn depth_is_bounded() {
    let json = format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    let list = format!("a = {}", "[".repeat(100_000));
    for source in ["a {".repeat(100_000), "a ".repeat(100_000), list, json] {
        assert_eq!(read(&source), "f:1: this is nested more than 32 levels deep");
    }
}
