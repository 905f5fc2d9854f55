//! The features of Nomad's that Drover lacks, so that a call for one is refused by name.

use drover_rpc::Error;

pub struct Feature {
    /// Completes "Drover does not support".
    pub name: &'static str,
    /// Patterns, as in [`crate::http`], whatever the verb.
    pub routes: &'static [&'static str],
    /// Parts of the names of the RPC methods that a stock client turns those routes into.
    methods: &'static [&'static str],
}

pub const FEATURES: &[Feature] = &[
    Feature {
        name: "pausing tasks on a schedule",
        routes: &["/v1/client/allocation/*/pause"],
        methods: &["PauseState"],
    },
    Feature { name: "Go profiles", routes: &["/v1/agent/pprof/*"], methods: &["Agent.Profile"] },
    Feature { name: "host reports", routes: &["/v1/agent/host"], methods: &["Agent.Host"] },
    Feature { name: "exporting past logs", routes: &["/v1/agent/monitor/export"], methods: &[] },
    Feature {
        name: "managing scheduler workers through the API",
        routes: &["/v1/agent/schedulers", "/v1/agent/schedulers/config"],
        methods: &[],
    },
    Feature {
        name: "Nomad's upgrade checks",
        routes: &["/v1/operator/upgrade-check/*"],
        methods: &["Operator.UpgradeCheck"],
    },
    Feature {
        name: "Nomad Enterprise's licences",
        routes: &["/v1/operator/license", "/v1/operator/utilization"],
        methods: &[],
    },
    Feature {
        name: "Sentinel policies",
        routes: &["/v1/sentinel/policies", "/v1/sentinel/policy/*"],
        methods: &[],
    },
    Feature {
        name: "recommendations",
        routes: &[
            "/v1/recommendations",
            "/v1/recommendations/apply",
            "/v1/recommendation",
            "/v1/recommendation/*",
        ],
        methods: &[],
    },
];

impl Feature {
    pub fn refusal(&self) -> Error {
        Error::unsupported(format_args!("Drover does not support {}", self.name))
    }
}

/// The answer to a method that no endpoint has.
pub fn method(name: &str) -> Error {
    let owns = |feature: &&Feature| feature.methods.iter().any(|part| name.contains(part));
    let feature = FEATURES.iter().find(owns);
    feature.map_or_else(|| Error::unknown_method(name), |feature| feature.refusal().coded())
}
