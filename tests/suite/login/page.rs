use drover_tests::{Browser, Cluster, Job, ROOT_TOKEN, Shell, eventually};

use super::*;

#[test]
fn a_browser_signs_in_by_oidc_and_by_a_link_from_either_cli() {
    let (provider, cluster) = (Provider::start(), Cluster::secured(1, ""));
    let (server, address) = (&cluster[0], cluster[0].address().http);
    let config = provider.oidc_config(&format!("http://{address}/ui/settings/tokens"));
    add_method(server.root(), "sso", "OIDC", "local", config);
    let browser = Browser::start(address.ip());
    let location = || text(&browser.run("return location.href"));

    let nodes = format!("http://{address}/ui/clients");
    browser.open(&nodes);
    browser.sees("main", &["A token is needed"]);
    browser.click("Sign in");
    browser.click("Sign in with sso");
    let auth_url = eventually("the provider's page", || {
        let is_gone = browser.texts("#app").is_empty();
        is_gone.then(location).filter(|url| url.starts_with(&provider.vault.url()))
    });
    let back = provider.authorize(&auth_url);
    browser.open(back.as_str());
    browser.sees("nav", &["OIDC-sso"]);
    browser.sees("main", &["No nodes"]);
    assert_eq!(location(), nodes);
    browser.open(back.as_str());
    browser.sees("dialog", &["This tab has not asked to sign in"]);

    server.root().run(&Job::idle("shop"));
    let shell = Shell::new(server).with("NOMAD_TOKEN", ROOT_TOKEN);
    for cli in ["nomad", "drover"] {
        browser.run("sessionStorage.clear()");
        let printed = shell.ok(&format!("{cli} ui -authenticate -show-url shop"));
        let link = printed.split_whitespace().last().unwrap();
        browser.open(link);
        browser.sees("nav", &["Bootstrap Token"]);
        browser.sees("h1", &["shop"]);
        assert!(!location().contains("ott"));
        browser.open(link);
        browser.sees("dialog", &["has been used already"]);
    }
    assert_eq!(browser.errors(), [""; 0]);
}
