//! The logs and events of a capture. They are wanted most when a server dies, so they outlast that.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use drover_model::{Index, Timestamp};
use drover_rpc::methods::event::FROM_NOW;
use serde_json::json;
use ureq::http::StatusCode;

use super::bundle::Bundle;
use super::redact;
use crate::api::{Api, has_status};
use crate::commands::alloc;
use crate::commands::events::Position;

const MAX_LINE_BYTES: usize = 1 << 20;
const REOPEN_PAUSE: Duration = Duration::from_secs(2);
/// The answers that another try would only get again.
const FINAL: [StatusCode; 2] = [StatusCode::FORBIDDEN, StatusCode::NOT_IMPLEMENTED];

type WriteLine<'a> = &'a dyn Fn(&str) -> Result<()>;

/// Calls `follow` again whenever it ends, on a thread that ends with the process.
fn spawn(
    bundle: &Arc<Bundle>,
    file: String,
    mut follow: impl FnMut(WriteLine) -> Result<()> + Send + 'static,
) {
    let bundle = bundle.clone();
    thread::spawn(move || {
        loop {
            let outcome = follow(&|line| bundle.append(&file, line));
            let error = outcome.err().unwrap_or_else(|| anyhow!("the agent ended the stream"));
            bundle.note_error(&file, &error);
            if FINAL.iter().any(|status| has_status(&error, *status)) {
                return;
            }
            thread::sleep(REOPEN_PAUSE);
        }
    });
}

/// `kind` is `server` or `node`.
pub fn follow_log(api: &Api, bundle: &Arc<Bundle>, kind: &str, id: &str, level: &str) {
    let file = format!("{kind}/{}.log", id.replace('/', "_"));
    let (api, key, id, level) =
        (api.clone(), format!("{kind}_id"), id.to_owned(), level.to_owned());
    spawn(bundle, file, move |write| {
        let log = api.at(&["agent", "monitor"]).with(&key, &id).with("log_level", &level);
        let (frames, mut unfinished) = (alloc::frames(log, None)?, Vec::new());
        // This tells a quiet agent from a missing one, and shows where a gap ends.
        write(&format!("--- followed from {}", Timestamp::now().to_the_second()))?;
        for frame in frames {
            unfinished.extend(frame?);
            let whole = unfinished.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let lines = Vec::from_iter(unfinished.drain(..whole));
            let lines = String::from_utf8_lossy(&lines);
            lines.lines().try_for_each(|line| write(&redact::text(line)))?;
            ensure!(unfinished.len() <= MAX_LINE_BYTES, "a line is longer than 1 MiB");
        }
        Ok(())
    });
}

pub fn follow_events(api: &Api, bundle: &Arc<Bundle>, topics: Vec<String>, from: Option<Index>) {
    let (api, mut position) = (api.clone(), None::<Position>);
    spawn(bundle, "cluster/events.jsonl".to_owned(), move |write| {
        let start = position.as_ref().and_then(Position::resume_at).or(from).unwrap_or(FROM_NOW);
        let request = api.at(&["event", "stream"]).with("index", start);
        let lines =
            topics.iter().fold(request, |it, topic| it.with("topic", topic)).stream(None)?;
        position.iter_mut().for_each(Position::resume);
        let position = position.get_or_insert_with(|| Position::new(from, lines.after));
        for line in lines {
            let line = line?.json;
            if let Some(error) = line["Error"].as_str() {
                bail!("the agent ended the stream: {error}");
            }
            if line["Gap"].is_object() {
                write(&json!({ "Gap": line["Gap"] }).to_string())?;
            }
            let Some(index) = line["Index"].as_u64() else { continue };
            let events = line["Events"].as_array().into_iter().flatten();
            for mut event in events.filter(|event| position.is_new(index, event)).cloned() {
                redact::json(&mut event);
                write(&event.to_string())?;
            }
            position.advance(index, line["More"] == true);
        }
        Ok(())
    });
}
