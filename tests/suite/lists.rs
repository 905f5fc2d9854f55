//! Pages, filters and search.

use drover_tests::{Api, Cluster, Job, SimNode, assert_contains, items, query, text, until};
use serde_json::{Value, json};

/// Follows the tokens to the end.
fn paged(api: &Api, path: &str) -> Vec<Value> {
    let (mut all, mut token) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("{path}&per_page=2&{}", query("next_token", &token)));
        let rows = items(page.json());
        let next = page.headers.get("X-Nomad-NextToken");
        assert!(rows.len() == 2 || (next.is_none() && rows.len() < 2), "{path}: {page:?}");
        all.extend(rows);
        let Some(next) = next else { return all };
        token = next.to_str().unwrap().to_owned();
    }
}

fn filtered(api: &Api, list: &str, filter: &str, column: &str) -> Vec<String> {
    api.column(&format!("/v1/{list}?{}", query("filter", filter)), column)
}

#[test]
fn lists_are_paged_filtered_and_searched_within_the_callers_rights() {
    let cluster = Cluster::secured(1, "");
    let (server, root) = (&cluster[0], cluster[0].root());
    let mut nodes = ["n1", "n2", "n3"].map(|name| SimNode::ready(name, server));
    nodes.iter_mut().for_each(SimNode::keep_alive);
    for namespace in ["team", "team-b", "default"] {
        root.put("/v1/namespace", &json!({"Name": namespace})).json();
        for name in ["web", "api", "web.2"] {
            let job =
                Job::service(name).set("Namespace", namespace).set("Meta", json!({"app": name}));
            root.run(&job.group("Scaling", json!({"Max": 3})).task("Env", json!({"KEY": "hush"})));
            let placed = format!("/v1/job/{name}/allocations?namespace={namespace}");
            until("a placement", || root.column(&placed, "ID").len() == 1);
            let path = format!("/v1/var/{}?namespace={namespace}", name.replace('.', "/"));
            root.put(&path, &json!({"Items": {"a": "b"}})).json();
        }
    }
    let lister = server.api().with_token(&root.grant("lister", LISTER));
    root.grant("spare", "");

    pages_cover_each_row_once(&root);
    filters_see_whole_objects(&root);
    searches_find_names(&root);

    // A filter could spell out a secret, a letter at a time.
    assert_eq!(filtered(&root, "nodes", r#"SecretID != """#, "Name"), [""; 0]);
    assert_eq!(filtered(&root, "acl/tokens", r#"SecretID != """#, "Name"), [""; 0]);
    let own = |filter| lister.get(&format!("/v1/jobs?namespace=*&{}", query("filter", filter)));
    assert_eq!(own("TaskGroups.0.Tasks.0.Env.KEY == hush").status, 400);
    assert_eq!(items(own("Meta.app == api and ParameterizedJob is nil").json()).len(), 1);

    let everything = json!({"Prefix": "", "Context": "all"});
    let found = lister.put("/v1/search?namespace=*", &everything).json();
    let visible = json!({"jobs": ["api", "web", "web.2"], "namespaces": ["team"], "vars": ["api"], "volumes": []});
    assert_eq!(found["Matches"], visible);
    let fuzzy = |text| {
        let asked = json!({"Text": text, "Context": "all"});
        lister.put("/v1/search/fuzzy?namespace=*", &asked).json()["Matches"].take()
    };
    assert_eq!(fuzzy("main"), json!({}));
    assert_eq!(fuzzy(".2"), json!({"jobs": [{"ID": "web.2", "Scope": ["team", "web.2"]}]}));
    assert_eq!(lister.put("/v1/search", &json!({"Context": "jobs"})).status, 403);
}

#[test]
fn a_page_may_end_at_any_name() {
    let cluster = Cluster::start(1);
    let api = cluster[0].api();
    let names = ["a", "b", "c\u{1b}", "d", "e%41", "e%5", "f'\u{7f}", "g", "é"];
    names.iter().for_each(|name| drop(api.run(&Job::idle(name))));
    api.await_scheduled();
    for list in ["/v1/jobs?", "/v1/jobs/statuses?"] {
        let mut listed = Vec::from_iter(paged(&api, list).iter().map(|job| text(&job["ID"])));
        listed.sort();
        assert_eq!(listed, names, "{list}");
    }
}

const LISTER: &str = r#"namespace "team" {
  capabilities = ["list-jobs"]
  variables { path "api" { capabilities = ["list"] } }
}"#;

fn pages_cover_each_row_once(api: &Api) {
    for (list, count) in [
        ("jobs?namespace=*", 9),
        ("jobs?namespace=*&prefix=web", 6),
        ("jobs?namespace=team", 3),
        ("jobs?namespace=team&prefix=web.", 1),
        ("jobs/statuses?namespace=*", 9),
        ("allocations?namespace=*", 9),
        ("allocations?namespace=team", 3),
        ("allocations?namespace=*&filter=JobID!%3Dapi", 6),
        ("evaluations?namespace=*&job=web", 3),
        ("deployments?namespace=*", 9),
        ("scaling/policies?namespace=*", 9),
        ("vars?namespace=*", 9),
        ("vars?namespace=team&prefix=web", 2),
        ("nodes?", 3),
        ("node/pool/all/nodes?", 3),
        ("node/pool/default/jobs?namespace=*", 9),
        ("node/pools?", 2),
        ("namespaces?", 3),
        ("acl/tokens?", 3),
        ("acl/policies?", 2),
    ] {
        let path = format!("/v1/{list}");
        let mut whole = items(api.get(&path).json());
        assert_eq!((whole.len(), &paged(api, &path)), (count, &whole), "{list}");
        whole.reverse();
        assert_eq!(paged(api, &format!("{path}&reverse=true")), whole, "{list}");
    }
    assert_eq!(api.column("/v1/allocations?", "JobID"), ["web", "api", "web.2"]);
    for id in api.column("/v1/allocations?namespace=*", "ID") {
        let found = paged(api, &format!("/v1/allocations?namespace=*&prefix={id:.1}"));
        assert!(found.iter().any(|alloc| alloc["ID"] == id));
        assert!(found.iter().all(|alloc| text(&alloc["ID"]).starts_with(&id[..1])));
    }
    assert_eq!(api.column("/v1/jobs?next_token=zz.zz", "ID"), [""; 0]);
}

fn filters_see_whole_objects(api: &Api) {
    for (list, filter, column, expected) in [
        ("jobs", r#"Meta.app matches "^web" and Status == running"#, "ID", &["web", "web.2"][..]),
        ("jobs", "ID == api and any TaskGroups as g { KEY in g.Tasks.0.Env }", "ID", &["api"]),
        ("jobs", "Multiregion is not nil or JobSummary.Summary.main.Starting != 1", "ID", &[]),
        ("allocations", "Job.Meta.app == api and JobType == service", "JobID", &["api"]),
        ("allocations", r#"PreemptedByAllocation != "" or DeploymentID == """#, "JobID", &[]),
        ("evaluations", "JobID == web and TriggeredBy == `job-register`", "JobID", &["web"]),
        ("deployments", "JobID != web and main in TaskGroups", "JobID", &["api", "web.2"]),
        ("nodes", r#"Name == n2 and Drain == false and Meta.none != """#, "Name", &["n2"]),
        ("node/pools", "Name != all", "Name", &["default"]),
        ("vars", "Path == api or VariableMetadata.Path == web", "Path", &["api", "web"]),
        ("job/web/allocations", "ClientStatus == running", "JobID", &[]),
    ] {
        assert_eq!(filtered(api, list, filter, column), expected, "{list}: {filter}");
    }
    // Long enough to be moved off the thread that took the call.
    let slow =
        "all TaskGroups.0.Tasks.0.Config as key { ".repeat(12) + "ID != web" + &"}".repeat(12);
    assert_eq!(filtered(api, "jobs", &slow, "ID"), ["api", "web.2"]);
    let counted = api.get("/v1/evaluations/count?namespace=*&filter=JobID%3D%3Dapi").json();
    assert_eq!(counted["Count"], 3);
    for (asked, cause) in [
        (query("filter", "Nope == 1"), "there is no field Nope"),
        (query("filter", "Name = 1"), "at column 6"),
        (query("filter", &"(".repeat(1000)), "nested more than 32 deep"),
        (query("next_token", "x"), "invalid next_token"),
        (query("per_page", "-1"), "invalid per_page"),
    ] {
        for list in ["jobs", "allocations", "nodes", "vars"] {
            let answer = api.get(&format!("/v1/{list}?{asked}"));
            assert_eq!(answer.status, 400, "{list}?{asked}");
            assert_contains!(answer.text, cause);
        }
    }
}

fn searches_find_names(api: &Api) {
    let alloc = api.column("/v1/allocations?", "ID").remove(0);
    let by_id = api.put("/v1/search", &json!({"Prefix": alloc[..11], "Context": "all"})).json();
    assert_eq!(
        (&by_id["Matches"]["allocs"], &by_id["Matches"]["jobs"]),
        (&json!([alloc]), &json!([]))
    );

    let asked = json!({"Text": "WEB", "Context": "jobs"});
    let found = api.put("/v1/search/fuzzy", &asked).json();
    let job = |id| json!({"ID": id, "Scope": ["default", id]});
    assert_eq!(found["Matches"], json!({"jobs": [job("web"), job("web.2")]}));
    let found = api.put("/v1/search/fuzzy", &json!({"Text": "sleep", "Context": "all"})).json();
    assert_eq!(found["Matches"]["commands"][0]["Scope"], json!(["default", "api", "main", "main"]));

    for number in 0..21 {
        api.put(&format!("/v1/var/many/{number}"), &json!({"Items": {"a": "b"}})).json();
    }
    let mut many = api.put("/v1/search", &json!({"Prefix": "many", "Context": "vars"})).json();
    assert_eq!(many["Truncations"], json!({"vars": true}));
    assert_eq!(items(many["Matches"]["vars"].take()).len(), 20);
    assert_eq!(api.put("/v1/search", &json!({"Context": "nope"})).status, 400);
    assert_eq!(api.put("/v1/search/fuzzy", &json!({"Text": "w", "Context": "all"})).status, 400);
}
