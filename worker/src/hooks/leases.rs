//! Follows a secret in Vault for a template: renews its lease, or reads it again in time.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_discovery::http::escape_path;
use drover_discovery::vault::Request;
use drover_model::{Span, Timestamp};
use drover_rpc::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::hook::HookContext;
use super::vault::{Lease, outlasting_outages};
use crate::alloc_dir::Ownership;
use crate::connection::is_outage;
use crate::integrations::Vault;
use crate::runtime::sleep_until;

/// For a secret that does not say how long it lasts, as those of key-value stores do not.
const REREAD_INTERVAL: Span = Span::mins(5);
const SHORTEST_LIFE: Span = Span::secs(1);

#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// It writes if there is data.
    Read(&'a BTreeMap<String, String>),
    List,
}

/// Vault makes a dynamic secret anew at each read. So that the next agent does not restart the task
/// for that, the reply is kept in the task's `secrets` directory.
#[derive(Clone, Serialize, Deserialize)]
struct Held {
    reply: Value,
    /// For one that can be renewed.
    lease: Option<Lease>,
    due: Timestamp,
}

pub struct SecretWatch {
    vault: watch::Receiver<Option<Vault>>,
    held: Option<Held>,
    /// Whether what the last agent left may still be used.
    may_resume: bool,
}

impl SecretWatch {
    pub fn new(hook: &HookContext) -> Self {
        Self { vault: hook.vault.subscribe(), held: None, may_resume: !hook.is_starting }
    }

    /// Gives the first reply at once, and each later one when it is due. It is null for a secret
    /// that does not exist.
    pub async fn next(
        &mut self,
        hook: &Arc<HookContext>,
        path: &str,
        access: Access<'_>,
    ) -> Result<Value, Error> {
        let data = if let Access::Read(data) = access { Some(data) } else { None };
        let name = blake2b_simd::blake2b(json!([path, data]).to_string().as_bytes()).to_hex();
        let file = format!("secrets/.lease-{}", &name[..16]);
        if std::mem::take(&mut self.may_resume) {
            let file = file.clone();
            let saved = hook.run_blocking(move |it| it.read(&file)).await;
            self.held = saved.ok().and_then(|text| serde_json::from_str(&text).ok());
            if let Some(held) = &self.held {
                return Ok(held.reply.clone());
            }
        }
        while let Some(mut held) = self.held.take() {
            tokio::select! {
                () = sleep_until(Some(held.due)) => {}
                // A secret's lease ends with the token that read it.
                Ok(()) = self.vault.changed() => break,
            }
            let Some(lease) = held.lease else { break };
            let body = json!({"lease_id": held.reply["lease_id"]});
            let renewal = || Request::post("sys/leases/renew", body.clone());
            let renewed = outlasting_outages(&self.current()?, renewal).await.ok();
            held.lease = renewed.and_then(|reply| lease.renewed(&reply));
            let Some(due) = held.lease.and_then(|lease| lease.renew_at) else { break };
            held.due = due;
            self.held = Some(held);
        }
        let (reply, is_stored) = fetch(&self.current()?, path, access).await?;
        let held = self.held.insert(hold(reply.clone(), is_stored, Timestamp::now()));
        if !is_stored && !reply.is_null() {
            let text = json!(held).to_string();
            let own = Ownership { mode: 0o600, ..Ownership::default() };
            // Without the file, the next agent only reads the secret again.
            let _ = hook.run_blocking(move |it| it.write(&file, text.as_bytes(), own)).await;
        }
        Ok(reply)
    }

    fn current(&mut self) -> Result<Vault, Error> {
        let vault = self.vault.borrow_and_update().clone();
        vault.ok_or_else(|| Error::invalid("the task has no vault block"))
    }
}

fn hold(reply: Value, is_stored: bool, now: Timestamp) -> Held {
    let (data, lease) = (&reply["data"], Lease::new(&reply));
    let seconds = |value: &Value| value.as_i64().filter(|it| (1..=u32::MAX.into()).contains(it));
    let most_of = |seconds: i64| Span(Span::secs(seconds.max(0)).0 / 10 * 9);
    let is_renewable = reply["renewable"] == true && reply["lease_id"] != "";
    let life = match lease.renew_at {
        _ if reply.is_null() => Span::secs(5),
        _ if is_stored => seconds(&reply["lease_duration"])
            .map_or(REREAD_INTERVAL, |it| most_of(it).min(REREAD_INTERVAL)),
        Some(due) if is_renewable => return Held { reply, lease: Some(lease), due },
        _ => (seconds(&data["expiration"]).map(|end| most_of(end - now.unix_secs())))
            // Vault rotates a static role's password when its `ttl` is over.
            .or_else(|| {
                data.get("last_vault_rotation")
                    .map(|_| Span::secs(seconds(&data["ttl"]).unwrap_or(0) + 1))
            })
            .or_else(|| seconds(&reply["lease_duration"]).map(most_of))
            .or_else(|| seconds(&reply["auth"]["lease_duration"]).map(most_of))
            .unwrap_or(REREAD_INTERVAL),
    };
    Held { reply, lease: None, due: now + life.max(SHORTEST_LIFE) }
}

pub async fn read_once(vault: &Vault, path: &str) -> Result<Value, Error> {
    fetch(vault, path, Access::Read(&BTreeMap::new())).await.map(|(reply, _)| reply)
}

/// Also says whether it is from a key-value store.
async fn fetch(vault: &Vault, path: &str, access: Access<'_>) -> Result<(Value, bool), Error> {
    let (path, query) = path.split_at(path.find('?').unwrap_or(path.len()));
    let lookup = Request::get(&format!("sys/internal/ui/mounts/{}", escape_path(path)));
    // A token may be allowed the secret and not this.
    let mount = match vault.call(lookup).await {
        Err(error) if is_outage(&error) => return Err(error),
        found => found.unwrap_or_default(),
    };
    let mount = &mount["data"];
    let versioned = mount["path"].as_str().filter(|_| mount["options"]["version"] == "2");
    let place =
        |part| escape_path(&versioned.map_or(path.to_owned(), |it| in_store(it, part, path)));
    let request = match access {
        Access::List => Request::get(&format!("{}?list=true", place("metadata"))).or_null(),
        Access::Read(data) if data.is_empty() => Request::get(&(place("data") + query)).or_null(),
        Access::Read(data) if versioned.is_some() => {
            Request::post(&place("data"), json!({"data": data}))
        }
        Access::Read(data) => Request::post(&place("data"), json!(data)),
    };
    let is_write = matches!(access, Access::Read(data) if !data.is_empty());
    let reply = vault.call(request).await?;
    let reply = if is_write && reply.is_null() { json!({}) } else { reply };
    let is_stored = matches!(access, Access::List) || (mount["type"] == "kv" && !is_write);
    Ok((reply, is_stored))
}

/// Version 2 of the key-value store has `data` or `metadata` after its mount, which users leave out.
fn in_store(mount: &str, part: &str, path: &str) -> String {
    let rest = path.strip_prefix(mount.trim_end_matches('/')).map(|it| it.trim_start_matches('/'));
    match rest.map(|rest| (rest, rest.split('/').next())) {
        None | Some((_, Some("data" | "metadata"))) => path.to_owned(),
        Some((rest, _)) => format!("{mount}{part}/{rest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_read_again_before_it_ends() {
        let now = Timestamp::now();
        for (reply, is_stored, seconds) in [
            (json!({"lease_duration": 2_764_800}), true, 300),
            (json!({"lease_duration": 100}), false, 90),
            (json!({"data": {"expiration": now.unix_secs() + 1000}}), false, 900),
            (json!({"data": {"expiration": 5}}), false, 1),
            (json!({"data": {"last_vault_rotation": "", "ttl": 7}}), false, 8),
            (json!(null), true, 5),
        ] {
            assert_eq!(hold(reply, is_stored, now).due, now + Span::secs(seconds));
        }
        let renewable = json!({"lease_id": "a", "renewable": true, "lease_duration": 60});
        assert!(hold(renewable, false, now).lease.is_some());
    }

    #[test]
    fn a_versioned_stores_path_may_be_short() {
        for (path, expected) in
            [("kv/a", "kv/data/a"), ("kv/data/a", "kv/data/a"), ("kv/database", "kv/data/database")]
        {
            assert_eq!(in_store("kv/", "data", path), expected);
        }
    }
}
