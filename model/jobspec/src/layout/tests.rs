use crate::format;

fn formatted(text: &str) -> String {
    let once = format(text, "a.hcl").unwrap();
    assert_eq!(format(&once, "a.hcl").unwrap(), once, "it does not settle");
    once
}

#[test]
fn spaces_indentation_and_columns() {
    for (given, expected) in [
        ("a=1 # c\nbbb  =  -2 // d\n\ncc=3\n", "a   = 1  # c\nbbb = -2 // d\n\ncc = 3\n"),
        ("b \"x\"{\n\ta=[\n1,\n]\n\t # c\n  \n}", "b \"x\" {\n  a = [\n    1,\n  ]\n  # c\n\n}"),
        (
            "a=[\n{\nb=1\n},\n    ]\nc=f(\n1,\n   )",
            "a = [\n  {\n    b = 1\n  },\n]\nc = f(\n  1,\n)",
        ),
        ("a=f({\nb=1\n})\n", "a = f({\n  b = 1\n})\n"),
        ("a={x=1,y:-b}\n", "a = { x = 1, y : -b }\n"),
        ("a=[for b in[1]:b [0] . c if !b]\n", "a = [for b in [1] : b[0].c if !b]\n"),
        ("a=1e-5-b-c?{ }:f(d ...)\n", "a = 1e-5 - b-c ? {} : f(d...)\n"),
        ("/* a\n   b */ c=1 /* d */\n", "/* a\n   b */ c = 1 /* d */\n"),
        ("", ""),
    ] {
        assert_eq!(formatted(given), expected);
    }
}

#[test]
fn text_stays_as_it_is_written() {
    for text in [
        r#""${ a+b } %{ if c }=#%{ endif } $${ \" \\""#,
        r#""${ f("}", { a="\"" }) }""#,
        "<<-E\n\t a=1 \n   ${ b+1 } \" /*\n Eh\n  E",
        "<<E\nE",
    ] {
        assert_eq!(
            formatted(&format!("b {{\na={text}\n}}\n")),
            format!("b {{\n  a = {text}\n}}\n")
        );
    }
}

#[test]
fn a_byte_order_mark_and_line_ends_are_kept() {
    let (given, expected) =
        ("b {\na=<<E\n x\nE\ncc=1 # d\n}\n", "b {\n  a  = <<E\n x\nE\n  cc = 1 # d\n}\n");
    for end in ["\r\n", "\r"] {
        let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', end));
        assert_eq!(formatted(&saved(given)), saved(expected));
    }
}

#[test]
fn a_fault_is_located() {
    assert!(format("a = 1\nb = \"\n", "a.hcl").unwrap_err().to_string().starts_with("a.hcl:2"));
}
