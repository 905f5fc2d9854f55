use std::fs;

use serde_json::{Value as Json, json};

use super::*;

/// Each JSON file is what Nomad 1.11.3 prints for `nomad job run -output NAME.nomad.hcl`.
macro_rules! golden {
    ($name:literal) => {
        (
            include_str!(concat!("../testdata/", $name, ".nomad.hcl")),
            include_str!(concat!("../testdata/", $name, ".json")),
        )
    };
}

const GOLDEN: [(&str, &str); 4] =
    [golden!("empty-blocks"), golden!("every-key"), golden!("functions"), golden!("language")];

fn options() -> Options {
    Options { file: "f".to_owned(), ..Default::default() }
}

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// A job with `body` in its only task, which starts on line 2.
fn task(body: &str) -> String {
    format!("job \"j\" {{\ntask \"t\" {{\n{body}\n}}\n}}\n")
}

fn expression(expr: &str) -> String {
    task(&format!("config {{ x = {expr} }}"))
}

fn config(source: &str, options: &Options) -> Result<Json, String> {
    let mut job = parse(source, options).map_err(|error| error.to_string())?;
    Ok(job["TaskGroups"][0]["Tasks"][0]["Config"].take())
}

fn assert_refused(source: &str, options: &Options, expected: &str) {
    let error = config(source, options).unwrap_err();
    assert!(error.contains(expected), "wanted {expected:?}, got {error:?}");
}

#[test]
fn jobs_match_the_stock_cli() {
    for (hcl, printed) in GOLDEN {
        let expected = serde_json::from_str::<Json>(printed).unwrap()["Job"].take();
        let from_windows = format!("\u{feff}{}", hcl.replace('\n', "\r\n"));
        assert_eq!(parse(hcl, &options()).unwrap(), expected);
        assert_eq!(parse(&from_windows, &options()).unwrap(), expected);
        assert_eq!(parse_json(&format!("\u{feff}{printed}"), &options()).unwrap(), expected);
        assert_eq!(parse_json(&expected.to_string(), &options()).unwrap(), expected);
        assert!(is_json(printed) && !is_json(hcl));
    }
}

#[test]
fn the_examples_parse() {
    let hello = parse(include_str!("../../../examples/hello.nomad.hcl"), &options()).unwrap();
    assert_eq!(hello["TaskGroups"][0]["Networks"][0]["DynamicPorts"][0]["Label"], "http");
    let batch = parse(include_str!("../../../examples/batch.nomad.hcl"), &options()).unwrap();
    assert_eq!((&batch["Type"], &batch["TaskGroups"][0]["Count"]), (&json!("batch"), &json!(2)));
}

#[test]
fn a_shared_file_of_variables_needs_leniency() {
    let source = "variable \"size\" {}\njob \"a\" { priority = var.size }";
    let shared = VarFile { name: "all.hcl".into(), source: "size = 7\nother = 1".into() };
    let strict = Options { var_files: vec![shared], ..options() };
    assert!(parse(source, &strict).unwrap_err().to_string().contains("no variable \"other\""));
    let Evaluated { job, variables } =
        evaluate(source, &Options { lenient: true, ..strict }).unwrap();
    assert_eq!((&job["Priority"], &variables[..]), (&json!(7), &["size".to_owned()][..]));
}

#[test]
fn an_error_shows_file_line_and_text() {
    let error = parse(&task("  drivr = \"exec\""), &options()).unwrap_err().to_string();
    assert_eq!(
        error,
        "f:3: unknown key \"drivr\" in task; did you mean \"driver\"?\n  3 | drivr = \"exec\""
    );
}

#[test]
fn mistakes_are_named() {
    for (source, expected) in [
        (String::new(), "f:1: the file has no job block"),
        (
            "jobb \"j\" {}".to_owned(),
            "f:1: unknown top-level block \"jobb\"; did you mean \"job\"?",
        ),
        ("job {}".to_owned(), "f:1: expected one label"),
        (task("") + "job \"k\" {}", "f:6: a file holds one job"),
        (task("driver = "), "f:3: invalid"),
        (task("logs {}\nlogs {}"), "f:4: task may have only one logs"),
        (task("env = {}\nenv {}"), "f:4: task may have only one env"),
        (task("logs = {}"), "f:3: logs: expected a block"),
        (task("driver {}"), "f:3: expected driver = VALUE"),
        (task("lifecycle {}"), "f:3: lifecycle needs hook"),
        (task("env { A = [1] }"), "f:3: A: expected text, found a list"),
        (task("kill_timeout = \"5\""), "f:3: kill_timeout: expected a duration"),
        (task("resources { cpu = 1.5 }"), "f:3: cpu: expected a whole number, found 1.5"),
        (task("affinity { weight = 200 }"), "f:3: weight: 200 is out of range"),
        (task("dynamic \"logs\" {}"), "f:3: dynamic needs one label"),
        (expression("1 % 0"), "f:3: division by zero"),
        (expression("[1][1]"), "f:3: index 1 is outside a list of 1"),
        (expression("uper(\"a\")"), "f:3: unknown function \"uper\"; did you mean \"upper\"?"),
        (expression("upper()"), "f:3: upper takes 1 argument(s), not 0"),
        (expression(r#"bcrypt("a", 15)"#), "f:3: bcrypt: the cost may be at most 14"),
        (expression(r#"cidrhost("10.0.0.0/24", 256)"#), "10.0.0.0/24 has no host 256"),
        (expression(r#"cidrhost("10.0.0.0/24", -257)"#), "has no host -257"),
        (expression(r#"cidrhost("010.0.0.0/24", 1)"#), "expected a network"),
        (expression(r#"cidrsubnet("10.0.0.0/24", 2, 4)"#), "do not reach subnet 4"),
        (expression(r#"cidrsubnet("::/0", 129, 0)"#), "cannot grow by 129 bits"),
        (expression(r#"cidrsubnets("::/0", 1, 1, 1)"#), "no room left for subnet 3"),
        (expression(r#"csvdecode("a,a")"#), "the column \"a\" comes twice"),
        (expression(r#"csvdecode("a,b\n1")"#), "row 2 has 1 fields"),
        (expression(r#"formatdate("Q", "2018-01-02T13:04:05Z")"#), "\"Q\" is not a verb"),
        (expression(r#"timeadd("2018-01-02", "1h")"#), "expected a time such as"),
        (expression(r#"pathexpand("~/a")"#), "local files cannot be used here"),
        (expression(r#"rsadecrypt("", "key")"#), "expected an RSA private key"),
        (expression(r#"yamldecode("")"#), "there is no document"),
        (expression(r#"yamldecode("a: [")"#), "line 2"),
        (expression(r#"yamldecode("a\n---\nb")"#), "more than one document"),
        (expression(r#"yamldecode("&a [*a]")"#), "an alias refers to itself"),
        (expression(r#"yamldecode("!mine 1")"#), "the tag !mine is not supported"),
        (expression("element([], 0)"), "f:3: element: the list is empty"),
        (expression("attr.x[*]"), "f:3: attr.x[*] is not known until the task runs"),
        (expression("var.nme") + "variables { name = 1 }", "f:3: var.nme is not declared; did"),
        (task("") + "locals { a = local.a }", "f:6: local.a depends on itself"),
        (task("") + "variable \"v\" {}", "f:6: variable \"v\" has no value"),
    ] {
        assert_refused(&source, &options(), expected);
    }
}

#[test]
fn variables_come_from_the_environment_then_files_then_flags() {
    let source = expression("[var.a, var.b, var.c, var.d, var.e]")
        + r#"variables {
               a = 0
               b = 0
               c = 0
               d = "text"
             }
             variable "e" {
               type = list(number)
               validation {
                 condition     = length(var.e) > 0
                 error_message = "It is empty."
               }
             }"#;
    let file = |source: &str| VarFile { name: "vars".to_owned(), source: source.to_owned() };
    let given = |flag| Options {
        env: pairs(&[("NOMAD_VAR_a", "1"), ("NOMAD_VAR_b", "1"), ("NOMAD_VAR_other", "1")]),
        var_files: vec![file("b = 9\nc = 2"), file(r#"{"b": 2, "e": [0]}"#)],
        vars: pairs(&[("c", "3"), ("d", "[${x}]"), flag]),
        ..options()
    };
    let expected = json!({"x": [1, 2, 3, "[${x}]", [4, 5]]});
    assert_eq!(config(&source, &given(("e", r#"[4, "5"]"#))), Ok(expected));
    for (flag, expected) in [
        (("e", "[]"), "variable \"e\" is invalid: It is empty."),
        (("e", "[x]"), "-var e:1: expected a constant"),
        (("a", "one"), "-var a: variable \"a\": expected a number, found \"one\""),
        (("typo", "1"), "-var typo: the job declares no variable \"typo\""),
    ] {
        assert_refused(&source, &given(flag), expected);
    }
}

#[test]
fn files_are_read_only_with_a_base_directory() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("d")).unwrap();
    for name in ["a.txt", "b.md", "d/c.txt"] {
        fs::write(dir.path().join(name), "${x}\r\n").unwrap();
    }
    let allowed = Options { base_dir: Some(dir.path().to_owned()), ..options() };
    for (expr, expected) in [
        (r#"file("a.txt")"#, json!("${x}\r\n")),
        (r#"filebase64("a.txt")"#, json!("JHt4fQ0K")),
        (r#"fileexists("none")"#, json!(false)),
        (r#"fileset(".", "*.{txt,md}")"#, json!(["a.txt", "b.md"])),
        (r#"fileset(".", "**/[a-c].txt")"#, json!(["a.txt", "d/c.txt"])),
        (r#"abspath("d/../a.txt")"#, json!(dir.path().join("a.txt"))),
    ] {
        assert_eq!(config(&expression(expr), &allowed), Ok(json!({"x": expected})));
        assert_refused(&expression(expr), &options(), "local files cannot be used here");
    }
}

#[test]
fn what_the_stock_cli_drops_is_honoured() {
    let source = task("config {\ndynamic \"m\" {\nfor_each = [7]\ncontent { a = m.value }\n}\n}");
    assert_eq!(config(&source, &options()), Ok(json!({"m": [{"a": 7}]})));
    let job = parse("job \"j\" {\nconstraint { set_contains_any = \"a\" }\n}", &options()).unwrap();
    assert_eq!(job["Constraints"][0]["Operand"], "set_contains_any");
}

#[test]
fn a_task_has_its_own_secrets_beside_those_of_its_group_and_job() {
    let secret = |name: &str, path: &str| format!("secret \"{name}\" {{ path = \"{path}\" }}\n");
    let task = format!("task \"t\" {{\n{}}}\n", secret("a", "task"));
    let group = format!("group \"g\" {{\n{}{task}}}\n", secret("b", "group"));
    let shared = ["a", "b", "c"].map(|name| secret(name, "job")).concat();
    let job = parse(&format!("job \"j\" {{\n{shared}{group}}}"), &options()).unwrap();
    let secrets = job["TaskGroups"][0]["Tasks"][0]["Secrets"].as_array().unwrap();
    assert_eq!(Vec::from_iter(secrets.iter().map(|it| &it["Path"])), ["task", "group", "job"]);
}

#[test]
fn a_password_is_hashed_and_encrypted_text_is_opened() {
    use aws_lc_rs::encoding::AsDer;
    use aws_lc_rs::rsa::{KeySize, Pkcs1PublicEncryptingKey, PrivateDecryptingKey};
    use base64::prelude::{BASE64_STANDARD, Engine};

    let value = |expr: &str| config(&expression(expr), &options()).unwrap()["x"].take();
    let hash = value(r#"bcrypt("word", 4)"#);
    let hash = hash.as_str().unwrap();
    assert!(hash.starts_with("$2a$04$") && bcrypt::verify("word", hash).unwrap(), "{hash}");

    let key = PrivateDecryptingKey::generate(KeySize::Rsa2048).unwrap();
    let (public, mut buffer) = (Pkcs1PublicEncryptingKey::new(key.public_key()).unwrap(), [0; 256]);
    let encrypted = BASE64_STANDARD.encode(public.encrypt(b"word", &mut buffer).unwrap());
    // A key of this size in PKCS #8 is a header of 26 bytes, and then the key in PKCS #1.
    let der = key.as_der().unwrap();
    for (label, der) in [("PRIVATE KEY", der.as_ref()), ("RSA PRIVATE KEY", &der.as_ref()[26..])] {
        let key = pem::encode(&pem::Pem::new(label, der));
        assert_eq!(value(&format!("rsadecrypt({encrypted:?}, {key:?})")), "word");
    }
}

#[test]
fn depth_and_work_are_bounded() {
    const TOO_MUCH: &str = "computes more than 64 MiB";
    // Each local is `step` applied to the one before.
    let chain = |order: &mut dyn Iterator<Item = usize>, step: &str| {
        let local = |n| format!("l{n} = {}\n", step.replace('@', &format!("local.l{}", n - 1)));
        format!("locals {{\nl0 = \"x\"\n{}}}\n{}", order.map(local).collect::<String>(), task(""))
    };
    let loops = "[for a in range(999) : [for b in range(999) : [for c in range(999) : 1]]]";
    let doubled = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1));
    let aliases = format!("- &a0 x\n{}", String::from_iter(doubled));
    let blocks = "dynamic \"a\" {\nfor_each = range(999)\ncontent {\n".repeat(3) + &"}\n".repeat(6);
    for (source, expected) in [
        (expression(&"[".repeat(10_000)), "nesting depth"),
        (expression(&"-".repeat(10_000)), "nesting depth"),
        (expression(&"\"${".repeat(10_000)), "nesting depth"),
        (expression(&"\"%{if ".repeat(10_000)), "nesting depth"),
        (expression(&"a=1,".repeat(30_000)), "more than 25000 of = and :"),
        (expression(&("1+".repeat(10_000) + "1")), "binary operators"),
        (expression(&format!("1{}", "[*]".repeat(10_000))), "steps deep"),
        (chain(&mut (1..1000).rev(), "upper(\"a${@}\")"), "steps deep"),
        (chain(&mut (1..1000), "[@]"), "levels deep"),
        (chain(&mut (1..100), "\"${@}${@}\""), TOO_MUCH),
        (expression(&format!("try({loops}, 1)")), TOO_MUCH),
        (expression("indent(999999999999, \"\\n\")"), TOO_MUCH),
        (expression("setproduct(range(999), range(999), range(999))"), TOO_MUCH),
        (expression("format(\"%999999999d\", 1)"), "a width is above"),
        (expression(&format!("yamldecode({:?})", "- ".repeat(10_000))), "levels deep"),
        (expression(&format!("yamldecode({aliases:?})")), TOO_MUCH),
        (task(&format!("config {{\n{blocks}}}")), TOO_MUCH),
        (" ".repeat(5 << 20), "larger than 4 MiB"),
    ] {
        assert_refused(&source, &options(), expected);
    }
}

#[test]
fn json_jobs_are_checked_and_keep_unknown_fields() {
    let read = |source: &str| parse_json(source, &options()).map_err(|error| error.to_string());
    let many = format!(r#"{{"TaskGroups": [{}{{}}]}}"#, "{},".repeat(100_000));
    assert!(read(&many).unwrap_err().contains("more than 64 MiB"));
    let job = read(r#"{"job": {"id": "a", "Later": 1}}"#).unwrap();
    assert_eq!((&job["ID"], &job["Later"]), (&json!("a"), &json!(1)));
    for (source, expected) in [
        (
            r#"{"TaskGroups": [{"Count": "1"}]}"#,
            "f: Job.TaskGroups[0].Count must be a whole number",
        ),
        ("{}", "f: the job has no ID"),
        ("[]", "f: Job must be an object"),
        ("{\n\"ID\": }", "f:2: invalid JSON"),
    ] {
        assert!(read(source).unwrap_err().starts_with(expected), "{source}");
    }
}
