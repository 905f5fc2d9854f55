//! The links that the stock CLI prints, which escape nothing.

use drover_tests::{ROOT_TOKEN, text};

use super::*;

pub fn a_link_leads_to_its_subject_or_to_a_question(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let shows = |id: &str, namespace: &str| {
        browser.sees("header", &[&format!("Jobs / {namespace}"), "Stop job"]);
        assert_eq!(browser.texts("h1"), [id]);
    };
    let follow = |command: &str| {
        let output = site.server().nomad_as(ROOT_TOKEN, command);
        let said = format!("{}{}", output.stdout, output.stderr);
        let link = said.split_whitespace().rfind(|word| word.starts_with("https://"));
        browser.open(link.unwrap_or_else(|| panic!("no link from `{command}`:\n{said}")));
    };
    for id in ["api@v2", "ci/deployments", "trail/", "q?x=1"] {
        let job = Job::idle(id).set("Namespace", "team");
        follow(&format!("job run -detach -json {}", job.file(site.server())));
        shows(id, "team");
        for path in
            [format!("/jobs/{id}"), format!("/jobs/{id}@default"), format!("/jobs/{id}@team")]
        {
            site.open(&path);
            shows(id, "team");
        }
    }
    site.open("/jobs/ci/deployments?namespace=team");
    shows("ci/deployments", "team");

    for (id, namespace) in [("ci", "team"), ("twin", "team"), ("twin", "default")] {
        root.run(&Job::idle(id).set("Namespace", namespace));
    }
    site.open("/jobs/ci/deployments");
    browser.sees("main", &["Which one do you mean?", "ci/deployments in team", "ci in team"]);
    site.open("/jobs/twin@default");
    browser.sees("main", &["Which one do you mean?", "twin in default", "twin in team"]);
    site.look("question");
    browser.click("twin in team");
    shows("twin", "team");
    site.open("/jobs/nothing");
    browser.sees("main", &["Cannot find this job"]);

    for (section, list, part) in [
        ("allocations", "allocations", "Node"),
        ("clients", "nodes", "Datacenter"),
        ("evaluations", "evaluations", "Cause"),
    ] {
        let id = text(&root.get(&format!("/v1/{list}")).json()[0]["ID"]);
        site.open(&format!("/{section}/{}", &id[..8]));
        browser.sees(".facts", &[part]);
        assert_eq!(browser.run("return location.pathname"), format!("/ui/{section}/{id}"));
    }
    site.look("evaluation");
}
