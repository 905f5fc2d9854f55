//! A cluster as it is run in production, with a browser on one of its followers.

use std::env;
use std::path::Path;

use drover_tests::{ACLS, Agent, Api, Browser, Cluster, Config, Job, Program, ROOT_TOKEN};
use serde_json::json;

use crate::tls::Pki;

/// The name of the built-in worker.
pub const WORKER: &str = "worker";
/// The name of the stock Nomad client.
pub const STOCK: &str = "stock";
const BRIEF_TOKENS: &str = r#"acl { token_min_expiration_ttl = "1s" }"#;
/// Without it, a stock client has no figures of what its tasks use.
const MEASURES_TASKS: &str = "telemetry { publish_allocation_metrics = true }";
const PHONE_WIDTH: u32 = 360;

/// Three servers with ACLs and TLS on, a built-in worker and a stock client. It takes seconds to
/// start, so a test is many steps on one.
pub struct Site {
    /// It comes first, so that a failing test prints the page before the logs.
    pub browser: Browser,
    pub worker: Agent,
    pub stock: Agent,
    pub cluster: Cluster,
    /// The server that the browser visits. It is no leader at the start.
    pub follower: usize,
    _pki: Pki,
}

impl Site {
    /// Ends on the front page, signed in with the management token.
    pub fn start() -> Self {
        Self::with_stock(|name, servers| Config::stock_client(name, servers).hcl(ACLS))
    }

    /// The same, with a stock client of another kind. It must have ACLs on.
    pub fn with_stock(stock: impl Fn(&str, &[&Agent]) -> Config) -> Self {
        let pki = Pki::new(Program::Drover);
        let cluster = Cluster::secured_as(3, |config| {
            config.hcl(BRIEF_TOKENS).https(&pki.hcl("global-server"))
        });
        let [worker, stock] = [
            Config::worker(WORKER, &cluster.running()).hcl(ACLS),
            stock(STOCK, &cluster.running()).hcl(MEASURES_TASKS),
        ]
        .map(|config| config.https(&pki.hcl("global-client")).spawn());
        let follower = cluster.followers()[0];
        let browser = Browser::start(cluster[follower].address().http.ip());
        let site = Self { browser, worker, stock, cluster, follower, _pki: pki };
        site.open("/");
        site.sign_in(ROOT_TOKEN);
        site.node_id(WORKER);
        site.node_id(STOCK);
        site
    }

    pub fn server(&self) -> &Agent {
        &self.cluster[self.follower]
    }

    /// The follower's API, with the management token.
    pub fn root(&self) -> Api {
        self.server().root()
    }

    /// Waits until the node of this name is ready.
    #[track_caller]
    pub fn node_id(&self, name: &str) -> String {
        self.root().await_node(name, "ready")
    }

    /// Loads the page afresh, at what follows `/ui`.
    #[track_caller]
    pub fn open(&self, path: &str) {
        self.browser.open(&format!("{}/ui{path}", self.root().url()));
    }

    /// Enters a token in this tab, in place of any other.
    #[track_caller]
    pub fn sign_in(&self, secret: &str) {
        self.browser.sees("nav", &["live"]);
        self.browser.run("document.querySelector('nav .token').click()");
        self.browser.press(&format!("{secret}{}", Browser::ENTER));
        self.browser.sees_no("dialog", "");
    }

    /// Checks that the view fits a phone. If `SCREENSHOTS` names a directory, saves pictures of it
    /// there: light, dark and on a phone.
    #[track_caller]
    pub fn look(&self, name: &str) {
        let browser = &self.browser;
        let save = |look: &str| {
            if let Some(directory) = env::var_os("SCREENSHOTS") {
                browser.screenshot(&Path::new(&directory).join(format!("{name}-{look}.png")));
            }
        };
        for scheme in ["dark", "light"] {
            let feature = json!({"name": "prefers-color-scheme", "value": scheme});
            browser.devtools("Emulation.setEmulatedMedia", json!({"features": [feature]}));
            save(scheme);
        }
        let phone =
            json!({"width": PHONE_WIDTH, "height": 740, "deviceScaleFactor": 1, "mobile": true});
        browser.devtools("Emulation.setDeviceMetricsOverride", phone);
        save("phone");
        let too_wide = browser.run(&format!(
            "const boxes = [...document.querySelectorAll('html, dialog, .table')];
             return boxes.filter((it) => it.scrollWidth > Math.min(it.clientWidth, {PHONE_WIDTH}))
               .map((it) => it.innerText.slice(0, 80))"
        ));
        assert_eq!(too_wide, json!([]), "{name} scrolls sideways on a phone");
        browser.devtools("Emulation.clearDeviceMetricsOverride", json!({}));
    }

    /// Fails if the page has thrown an exception, or broken its security policy.
    #[track_caller]
    pub fn assert_no_errors(&self) {
        assert_eq!(self.browser.errors(), [""; 0]);
    }
}

/// Keeps a job to the node of this name.
pub fn on_node(name: &str, job: Job) -> Job {
    let rule = json!({"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": name});
    job.set("Constraints", [rule])
}
