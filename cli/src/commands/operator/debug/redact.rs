//! Takes out of a bundle whatever could be a secret.

use serde_json::Value;

/// The fields that hold what users or their tasks wrote, or an agent's configuration.
const DROPPED: [&str; 4] = ["Meta", "Payload", "config", "SecretID"];
/// All that is kept of a task's event, since its texts can quote a template or an address.
const OF_TASK_EVENT: [&str; 5] = ["Type", "Time", "ExitCode", "Signal", "FailsTask"];
const REDACTED: &str = "[redacted]";

pub fn json(value: &mut Value) {
    match value {
        Value::String(string) => *string = text(string),
        Value::Array(items) => items.iter_mut().for_each(json),
        Value::Object(fields) => {
            let is_task_event = fields.contains_key("FailsTask");
            fields.retain(|name, _| match is_task_event {
                true => OF_TASK_EVENT.contains(&name.as_str()),
                false => !DROPPED.contains(&name.as_str()),
            });
            fields.values_mut().for_each(json);
        }
        _ => {}
    }
}

/// Leaves nothing of a URL but its scheme and its host, since any other part may be a credential.
pub fn text(mut rest: &str) -> String {
    let mut kept = String::new();
    while let Some((before, after)) = rest.split_once("://") {
        let (url, others) = after.split_at(after.find([' ', '\t', '"']).unwrap_or(after.len()));
        let start = url.split(['?', '#']).next().unwrap_or_default();
        let host = start.rsplit('@').next().and_then(|it| it.split('/').next()).unwrap_or_default();
        // An @ after the ? may end a password that has a ? in it.
        let host = if url[start.len()..].contains('@') { "" } else { host };
        kept.extend([before, "://", host]);
        if host != url {
            kept.extend(["/", REDACTED]);
        }
        rest = others;
    }
    kept + rest
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_urls_host_is_kept() {
        for (given, expected) in [
            ("at http://a:1 now", "at http://a:1 now"),
            (r#"get "https://me:hu/sh@a/b?key=hush": no"#, r#"get "https://a/[redacted]": no"#),
            ("s3://a/hush and ftp://me:hu?sh@b", "s3://a/[redacted] and ftp:///[redacted]"),
        ] {
            assert_eq!(text(given), expected);
        }
    }

    #[test]
    fn what_users_wrote_is_left_out() {
        let event = json!({"Type": "Killing", "FailsTask": true, "KillReason": "hush"});
        let mut value = json!([{"ID": "a", "Meta": {"key": "hush"}, "Events": [event]}]);
        json(&mut value);
        assert_eq!(value, json!([{"ID": "a", "Events": [{"Type": "Killing", "FailsTask": true}]}]));
    }
}
