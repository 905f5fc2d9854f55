//! Holds the table of `tests/suite/access.rs` to all that a server answers.

use std::collections::BTreeSet;

use drover_rpc::methods::event::Subscribe;

use crate::{relay, resources, snapshot, unsupported};

#[test]
fn the_access_table_has_every_method_and_route() {
    let names: BTreeSet<_> = resources::endpoint_names().collect();
    assert_eq!(names.len(), resources::endpoint_names().count(), "two methods share a name");
    let offered: BTreeSet<_> = (resources::endpoint_names().map(|name| format!("RPC {name}")))
        .chain(relay::methods::all())
        .chain([format!("STREAM {}", Subscribe::NAME)])
        .chain(snapshot::wire::METHODS.map(|name| format!("STREAM {name}")))
        .chain(resources::routes().names())
        .collect();
    let rows = include_str!("../../tests/suite/access.txt").lines();
    let rows = rows.filter(|row| !row.is_empty() && !row.starts_with('#'));
    let walked: BTreeSet<_> = rows.map(name_of).collect();
    let missing = Vec::from_iter(offered.difference(&walked));
    assert!(missing.is_empty(), "say in tests/suite/access.txt who may call {missing:#?}");
    let stale = Vec::from_iter(walked.difference(&offered));
    assert!(stale.is_empty(), "remove {stale:#?} from tests/suite/access.txt");
}

/// A row has six outcomes, a verb, and a target in which `$name` stands where a route has `*`.
fn name_of(row: &str) -> String {
    let words: Vec<_> = row.split_whitespace().collect();
    let path = words[7].split('?').next().unwrap().split('/');
    let pattern: Vec<_> = path.map(|part| if part.starts_with('$') { "*" } else { part }).collect();
    format!("{} {}", words[6], pattern.join("/"))
}

#[test]
fn the_docs_list_every_route_that_is_refused_by_name() {
    let page = include_str!("../../docs/compatibility.md");
    for feature in unsupported::FEATURES {
        let state = format!("| Refused: {} |", feature.name);
        let row = page.lines().find(|row| row.ends_with(&state)).unwrap_or_default();
        for route in feature.routes {
            let is_it = |path| drover_model::wildcard_match(route, path);
            assert!(row.split('`').any(is_it), "add {route} to docs/compatibility.md");
        }
    }
}
