//! Gives the same filters to both, on the same jobs.

use drover_tests::{Config, Job, query, until};
use serde_json::json;

/// A line each. Drover also answers many that Nomad refuses, and docs/api.md says which.
const FILTERS: &str = r#"Meta.team == "a"
Meta.none != "a" and Meta.none is empty and "a" not in Meta.none
Meta.team == ""
team in Meta
Meta not contains team
"/Meta/team" == `a` or Meta["x.y"] == 1
Periodic is not nil
ParentID == "" and ParameterizedJob is not nil
Multiregion is nil and Constraints is empty and VaultNamespace == ""
Update.MaxParallel == 1
Priority == 70 and Stop == "F"
Name matches "^w.b$" or Name == cron and Stop == true
not (Type == service) and Name not matches "^c"
"dc1" in Datacenters and TaskGroups.0.Count == 0
any TaskGroups as g { any g.Tasks as t { t.Env.KEY == "1" } }
all TaskGroups as at, g { at == 0 and g.Name == main }
any Meta as _, value { value == a }
Nope == 1
Priority > 1
Priority == high
Datacenters == dc1
Name is nil
Name matches "(""#;

#[test]
#[ignore = "run by `make compare`"]
fn filters_keep_the_same_jobs() {
    let jobs = [
        Job::idle("web").set("Meta", json!({"team": "a"})).set("Priority", 70),
        Job::idle("api").set("Meta", json!({"x.y": "1"})).task("Env", json!({"KEY": "1"})),
        Job::batch("cron").set("Periodic", json!({"Spec": "0 0 1 1 *", "SpecType": "cron"})),
        Job::batch("task").set("ParameterizedJob", json!({})),
    ];
    let servers = [Config::stock_server("s1"), Config::server("s1")].map(|it| it.expect(1).start());
    for server in &servers {
        until("a leader", || server.api().leader().is_some());
        jobs.iter().for_each(|job| drop(server.api().run(job)));
    }
    let differs = |filter: &str| {
        let path = format!("/v1/jobs?{}", query("filter", filter));
        let [nomad, drover] =
            servers.each_ref().map(|server| match server.api().get(&path).status {
                200 => Ok(server.api().column(&path, "ID")),
                status => Err(status),
            });
        (nomad != drover).then(|| format!("{filter}: {nomad:?} in Nomad, {drover:?} in Drover"))
    };
    assert_eq!(Vec::from_iter(FILTERS.lines().filter_map(differs)), [""; 0]);
}
