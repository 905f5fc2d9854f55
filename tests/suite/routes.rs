//! Holds the list of routes in docs/compatibility.md to what a server answers, and how it reads a body.

use std::collections::BTreeSet;

use drover_model::AllocId;
use drover_tests::{Cluster, Job, SimNode, assert_contains};
use serde_json::json;

/// A path with placeholders such as `:job`, and the rest of its row.
struct Route {
    path: &'static str,
    /// None for a route that is refused whatever the verb.
    verbs: Vec<&'static str>,
    state: &'static str,
}

fn listed() -> Vec<Route> {
    let page = include_str!("../../docs/compatibility.md");
    let rows = page.lines().filter(|line| line.starts_with("| `/"));
    let routes = |row: &'static str| {
        let [_, paths, verbs, state, _] = Vec::from_iter(row.split('|'))[..] else {
            panic!("{row}")
        };
        let verbs: Vec<_> = verbs.split([' ', ',']).filter(|verb| !verb.is_empty()).collect();
        let paths = paths.split('`').skip(1).step_by(2);
        paths.map(move |path| Route { path, verbs: verbs.clone(), state: state.trim() })
    };
    rows.flat_map(routes).collect()
}

/// With one `*` from the first placeholder to the last.
fn pattern(path: &str, mark: char) -> String {
    let Some((first, last)) = path.find(mark).zip(path.rfind(mark)) else { return path.to_owned() };
    let rest = path[last..].find('/').map_or("", |end| &path[last + end..]);
    format!("{}*{rest}", &path[..first])
}

/// A test of the server's crate holds `access.txt` to the server's own table.
#[test]
fn the_page_lists_every_route_that_is_served_and_no_other() {
    let rows = include_str!("access.txt").lines().filter(|row| !row.starts_with('#'));
    let served = rows.filter_map(|row| {
        let [verb, target, ..] = Vec::from_iter(row.split_whitespace().skip(6))[..] else {
            return None;
        };
        let is_api = target.starts_with("/v1/") || target.starts_with("/.well-known/");
        is_api.then(|| (verb, pattern(target.split('?').next().unwrap(), '$')))
    });
    let served: BTreeSet<_> = served.collect();
    let with_verbs =
        |Route { path, verbs, .. }| verbs.into_iter().map(move |verb| (verb, pattern(path, ':')));
    let listed: BTreeSet<_> = listed().into_iter().flat_map(with_verbs).collect();
    let missing = Vec::from_iter(served.difference(&listed));
    assert!(missing.is_empty(), "add {missing:?} to docs/compatibility.md");
    let stale = Vec::from_iter(listed.difference(&served));
    assert!(stale.is_empty(), "docs/compatibility.md lists {stale:?}, which nothing serves");
}

#[test]
fn a_route_is_refused_if_and_only_if_the_page_says_so() {
    let cluster = Cluster::start(1);
    let (api, id) = (cluster[0].api(), AllocId::random().to_string());
    for Route { path, verbs, state } in listed() {
        let parts =
            path.split('/').map(|part| if part.starts_with(':') { id.as_str() } else { part });
        let path = Vec::from_iter(parts).join("/");
        if verbs.is_empty() {
            let feature = state.strip_prefix("Refused: ").expect(state);
            let answer = api.get(&path);
            let expected = format!("Drover does not support {feature}");
            assert_eq!((answer.status, answer.text), (501, expected), "{path}");
        }
        for verb in verbs {
            let status = api.status(verb, &path, "");
            assert_eq!(status == 501, state.starts_with("Refused"), "{verb} {path}: {status}");
            assert!(![405, 500].contains(&status), "{verb} {path}: {status}");
        }
    }
}

#[test]
fn the_fields_of_a_body_match_in_any_case_and_the_keys_of_a_map_stay() {
    let cluster = Cluster::start(1);
    let (api, node) = (cluster[0].api(), SimNode::ready("n1", &cluster[0]));
    api.put("/v1/namespace", &json!({"name": "team", "META": {"name": "ours"}})).json();
    assert_eq!(api.get("/v1/namespace/team").json()["Meta"], json!({"name": "ours"}));
    let variable = json!({"namespace": "team", "items": {"items": "1", "Items": "2"}});
    api.put("/v1/var/a", &variable).json();
    assert_eq!(api.get("/v1/var/a?namespace=team").json()["Items"], variable["items"]);

    let job = Job::batch("slow").request()["Job"].take();
    api.put("/v1/jobs", &json!({"job": job})).json();
    let stale = json!({"job": job, "enforceindex": true, "jobmodifyindex": 1});
    assert_contains!(api.put("/v1/jobs", &stale).text, "Enforcing job modify index 1");

    node.await_allocs(1);
    let order = json!({"drainspec": {"ignoreSystemJobs": true}});
    api.put(&format!("/v1/node/{}/drain", node.id()), &order).json();
    assert_eq!(api.node(node.id())["DrainStrategy"]["IgnoreSystemJobs"], true);
    let wrong = api.put("/v1/job/slow/scale", &json!({"count": "many"}));
    assert!(wrong.status == 400 && wrong.text.starts_with("Count: "), "{wrong:?}");
}
