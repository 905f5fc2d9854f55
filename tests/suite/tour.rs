//! The commands of docs/tour.md print what that page shows.

use std::fs;

use drover_model::wildcard_match;
use drover_tests::{Cluster, Config, Shell, repository, until};

/// What these print follows an earlier command after a moment, so they are repeated.
const READERS: [&str; 3] = ["drover alloc logs", "drover service info", "drover job runs"];

#[test]
fn the_commands_print_what_the_page_shows() {
    let cluster = Cluster::start(1);
    let server = &cluster[0];
    let _workers = ["w1", "w2"].map(|name| Config::worker(name, &[server]).spawn());
    for name in ["w1", "w2"] {
        server.api().await_node(name, "ready");
    }
    let sh = Shell::new(server).with("EXAMPLES", &repository("examples").to_string_lossy());
    sh.ok(r#"ln -s "$EXAMPLES" examples"#);

    let page = fs::read_to_string(repository("docs/tour.md")).unwrap();
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("console"));
    let steps = Vec::from_iter(blocks.flat_map(|block| block.split("\n$ ").skip(1)));
    assert!(steps.len() > 10, "{steps:?}");
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let code = i32::from(shown.starts_with("Error:"));
        if READERS.iter().any(|reader| command.starts_with(reader)) {
            until(step, || shows(&sh.run(command).stdout, shown));
        } else {
            let output = sh.exits(code, command);
            assert!(shows(&output, shown), "{step}\nprinted:\n{output}");
        }
    }
}

/// Whether each line that is shown stands for a line of its own in the output, whatever its spacing.
fn shows(output: &str, shown: &str) -> bool {
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let mut lines = Vec::from_iter(output.lines().map(words));
    shown.lines().all(|line| {
        let pattern = line.replace('…', "*");
        let found = lines.iter().position(|line| wildcard_match(&pattern, line));
        found.map(|position| lines.remove(position)).is_some()
    })
}
