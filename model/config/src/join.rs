//! How an agent finds its peers.
//!
//! An entry of `retry_join` may hold a secret, so no error quotes one.

use std::fmt;
use std::str::FromStr;

use super::{AgentConfig, Credential};

const AWS_KEYS: &str = "region, tag_key, tag_value, addr_type, access_key_id, secret_access_key, \
                        session_token, endpoint and service";

/// An entry of `retry_join`.
#[derive(Clone, PartialEq, Eq)]
pub enum JoinSource {
    /// An IP address or a host name, with or without a port.
    Address(String),
    /// A command that prints addresses.
    Exec {
        program: String,
        arguments: Vec<String>,
    },
    Aws(Box<AwsQuery>),
}

/// Stands for the running EC2 instances that have a tag.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AwsQuery {
    pub tag_key: String,
    pub tag_value: String,
    pub addr_type: AwsAddressType,
    pub region: Option<String>,
    pub access_key_id: Option<Credential>,
    pub secret_access_key: Option<Credential>,
    pub session_token: Option<Credential>,
    pub endpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AwsAddressType {
    #[default]
    PrivateV4,
    PublicV4,
    PublicV6,
}

impl FromStr for JoinSource {
    /// It completes a sentence that starts with the setting's name.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(command) = text.trim_start().strip_prefix("exec=") {
            let mut words = command.split_whitespace().map(str::to_owned);
            let program = words.next().ok_or("has exec= with no command")?;
            Ok(Self::Exec { program, arguments: words.collect() })
        } else if text.contains("{{") {
            Err("cannot hold a template; write the address or name itself".to_owned())
        } else if text.contains('=') {
            Ok(Self::Aws(Box::new(aws_query(text)?)))
        } else if text.trim().is_empty() {
            Err("has an empty address; remove it".to_owned())
        } else {
            Ok(Self::Address(text.to_owned()))
        }
    }
}

/// Names the entry without its secrets.
impl fmt::Display for JoinSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => f.write_str(address),
            Self::Exec { program, .. } => write!(f, "exec={program}"),
            Self::Aws(query) => {
                write!(f, "provider=aws tag_key={} tag_value={}", query.tag_key, query.tag_value)
            }
        }
    }
}

/// The entries as `Debug` may show them.
pub(super) fn redacted(entries: &[String]) -> Vec<String> {
    entries.iter().flat_map(|entry| entry.parse()).map(|it: JoinSource| it.to_string()).collect()
}

fn aws_query(text: &str) -> Result<AwsQuery, String> {
    let pairs = pairs(text).ok_or("has an entry that is not a list of key=value pairs")?;
    if !pairs.iter().any(|(key, value)| *key == "provider" && value == "aws") {
        return Err(
            "supports only provider=aws; for another cloud, use exec= with a command that \
                    prints the addresses"
                .to_owned(),
        );
    }
    let mut query = AwsQuery::default();
    for (key, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
        match (key, &*value) {
            ("provider", _) | ("service", "ec2") => {}
            ("service", _) => return Err("supports only service=ec2; use exec= for ECS".to_owned()),
            ("tag_key", _) => query.tag_key = value,
            ("tag_value", _) => query.tag_value = value,
            ("addr_type", "private_v4") => query.addr_type = AwsAddressType::PrivateV4,
            ("addr_type", "public_v4") => query.addr_type = AwsAddressType::PublicV4,
            ("addr_type", "public_v6") => query.addr_type = AwsAddressType::PublicV6,
            ("addr_type", _) => {
                return Err("needs an addr_type of private_v4, public_v4 or public_v6".to_owned());
            }
            ("region", _) => query.region = Some(value),
            ("access_key_id", _) => query.access_key_id = Some(Credential(value)),
            ("secret_access_key", _) => query.secret_access_key = Some(Credential(value)),
            ("session_token", _) => query.session_token = Some(Credential(value)),
            ("endpoint", _) => query.endpoint = Some(value),
            _ => return Err(format!("has a key for provider=aws other than {AWS_KEYS}")),
        }
    }
    if query.tag_key.is_empty() || query.tag_value.is_empty() {
        return Err("needs tag_key and tag_value with provider=aws".to_owned());
    }
    if query.access_key_id.is_some() != query.secret_access_key.is_some() {
        return Err("needs access_key_id and secret_access_key together".to_owned());
    }
    Ok(query)
}

/// Reads `a=b c="d e"`.
fn pairs(text: &str) -> Option<Vec<(&str, String)>> {
    let (mut pairs, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (key, after) = rest.split_once('=')?;
        let (value, length) = if after.starts_with('"') {
            let mut quoted = serde_json::Deserializer::from_str(after).into_iter::<String>();
            (quoted.next()?.ok()?, quoted.byte_offset())
        } else {
            let word = after.split(char::is_whitespace).next()?;
            (word.to_owned(), word.len())
        };
        pairs.push((key, value));
        rest = after[length..].trim_start();
    }
    Some(pairs)
}

impl AgentConfig {
    /// A server that founds a cluster by itself must not wander into another.
    pub fn server_looks_in_consul(&self) -> bool {
        self.consul.is_present && self.consul.server_auto_join && self.server.bootstrap_expect != 1
    }

    pub fn worker_looks_in_consul(&self) -> bool {
        self.consul.is_present && self.consul.client_auto_join
    }

    /// What to tell the operator of an agent that needs peers and has no way to find them.
    pub fn isolation_warning(&self) -> Option<&'static str> {
        let (server, client) = (&self.server, &self.client);
        if server.enabled {
            let join = &server.server_join;
            let is_stranded = server.bootstrap_expect != 1
                && join.retry_join.is_empty()
                && join.start_join.is_empty()
                && !self.server_looks_in_consul();
            return is_stranded.then_some(
                "this server has no way to find its peers: set server.server_join.retry_join, add \
                 a consul block to find them in Consul, or run `drover server join` once",
            );
        }
        let is_stranded = client.servers.is_empty()
            && client.server_join.retry_join.is_empty()
            && !self.worker_looks_in_consul();
        is_stranded.then_some(
            "this worker has no way to find its servers: set client.servers, or add a consul \
             block to find them in Consul",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_read_and_shown_without_its_secrets() {
        let text = r#"region=r provider=aws tag_key=k tag_value="a \"b\"" addr_type=public_v4
                      access_key_id=hunter1 secret_access_key=hunter2=="#;
        let Ok(JoinSource::Aws(query)) = text.parse() else { panic!("not read") };
        assert_eq!((&*query.tag_value, query.addr_type), ("a \"b\"", AwsAddressType::PublicV4));
        assert_eq!(query.secret_access_key, Some(Credential("hunter2==".to_owned())));
        assert_eq!(
            redacted(&[text, "exec=/bin/find --key hunter2", "a:1"].map(str::to_owned)),
            ["provider=aws tag_key=k tag_value=a \"b\"", "exec=/bin/find", "a:1"]
        );
    }

    #[test]
    fn a_bad_entry_is_refused_and_not_quoted() {
        for (text, expected) in [
            ("provider=gce key=hunter2", "use exec="),
            ("secret_access_key=hunter2", "only provider=aws"),
            ("provider=aws secret_access_key=a hunter2", "not a list of key=value"),
            ("provider=aws secret_access_key=\"hunter2", "not a list of key=value"),
            ("provider=aws hunter2=a", "other than region"),
            ("provider=aws service=ecs", "use exec= for ECS"),
            ("provider=aws addr_type=hunter2", "needs an addr_type"),
            ("provider=aws tag_key=k", "needs tag_key and tag_value"),
            ("provider=aws tag_key=k tag_value=v secret_access_key=hunter2", "together"),
            ("exec= ", "no command"),
        ] {
            let error = text.parse::<JoinSource>().err().unwrap();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
