//! The region and the keys: from the entry, or else the environment, or else the instance.

use std::time::Duration;

use drover_config::{AwsQuery, Credential};
use drover_rpc::aws::Credentials;
use serde_json::Value;
use ureq::http::Request;

use super::AwsError;
use crate::{http, variable};

const METADATA_SERVICE: &str = "http://169.254.169.254/latest";
const METADATA_TIMEOUT: Duration = Duration::from_secs(3);

pub fn region(query: &AwsQuery) -> Result<String, AwsError> {
    (query.region.clone())
        .or_else(|| variable("AWS_REGION"))
        .or_else(|| metadata("placement/region"))
        .ok_or(AwsError::Metadata("region"))
}

pub fn keys(query: &AwsQuery) -> Result<Credentials, AwsError> {
    let text = |given: &Option<Credential>| given.clone().map(|it| it.0);
    let given = [&query.access_key_id, &query.secret_access_key, &query.session_token].map(text);
    let inherited = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    let complete = |[id, secret, token]: [Option<String>; 3]| {
        Some(Credentials { key_id: id?, secret: secret?, session_token: token })
    };
    complete(given)
        .or_else(|| complete(inherited.map(variable)))
        .or_else(|| complete(keys_of_role()?))
        .ok_or(AwsError::Metadata("keys"))
}

fn keys_of_role() -> Option<[Option<String>; 3]> {
    let roles = metadata("iam/security-credentials/")?;
    let keys = metadata(&format!("iam/security-credentials/{}", roles.lines().next()?))?;
    let keys: Value = serde_json::from_str(&keys).ok()?;
    Some(
        ["AccessKeyId", "SecretAccessKey", "Token"].map(|name| keys[name].as_str().map(Into::into)),
    )
}

/// Asks by version 2 of the service's protocol, which every instance has.
fn metadata(path: &str) -> Option<String> {
    let agent = http::settings(METADATA_TIMEOUT, None).new_agent();
    let ask = |head, body| {
        let reply = http::send(&agent, head, body).ok()?;
        reply.status().is_success().then(|| reply.into_body())
    };
    let session = Request::put(format!("{METADATA_SERVICE}/api/token"));
    let token = ask(session.header("X-aws-ec2-metadata-token-ttl-seconds", 60), Some("".into()))?;
    let read = Request::get(format!("{METADATA_SERVICE}/meta-data/{path}"));
    ask(read.header("X-aws-ec2-metadata-token", token), None)
}
