//! The audit log: a JSON line for each call that this server authorizes. It holds no secret.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
use drover_config::AuditConfig;
use drover_model::{Permission, Principal, Time, Timestamp};
use drover_rpc::{Error, ErrorKind};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Call, Grant};

/// With this many lines unwritten, calls are refused. Those under way still add theirs.
const MAX_BACKLOG: usize = 4096;
const MAX_SUBJECTS: usize = 32;
/// Names come from callers, and even a caller who is denied is logged.
const MAX_LINE: usize = 8 << 10;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct AuditLog {
    lines: mpsc::Sender<String>,
    backlog: Arc<AtomicUsize>,
}

impl AuditLog {
    /// Opens the file, and starts the thread that writes it.
    pub fn start(config: &AuditConfig, data_dir: &Path) -> anyhow::Result<Self> {
        let path = config.path.clone().unwrap_or_else(|| data_dir.join("audit/audit.log"));
        let file = open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let mut sink = Sink { size: file.metadata()?.len(), file, path, config: config.clone() };
        let (lines, queue) = mpsc::channel::<String>();
        let backlog = Arc::<AtomicUsize>::default();
        let unwritten = backlog.clone();
        std::thread::Builder::new().name("audit".to_owned()).spawn(move || {
            for line in queue {
                while let Err(error) = sink.write(&line) {
                    tracing::error!(%error, path = %sink.path.display(), "cannot write the audit log");
                    std::thread::sleep(RETRY_PAUSE);
                }
                unwritten.fetch_sub(1, Ordering::Relaxed);
            }
        })?;
        Ok(Self { lines, backlog })
    }

    /// Returns once every line so far is written.
    pub async fn drained(&self) {
        while self.backlog.load(Ordering::Relaxed) > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Starts a line. It is written when the entry is dropped, so a caller cannot avoid it by hanging up.
pub(super) fn begin<'a>(
    call: &Call<'a>,
    action: &str,
    grant: &Grant,
    allowed: bool,
) -> Result<Entry<'a>, Error> {
    let (caller, request) = (&grant.caller, &grant.request);
    let is_routine = match request.permission {
        Permission::Anyone => !request.writes,
        Permission::Server => true,
        Permission::Client => caller.node().is_some(),
        Permission::AnyOf(choices) if choices.contains(&Permission::Client) => {
            caller.node().is_some()
        }
        _ => caller.node().is_some() && !request.writes,
    };
    let Some(log) = call.core.audit.as_ref().filter(|_| !(allowed && is_routine)) else {
        return Ok(Entry(None));
    };
    if log.backlog.load(Ordering::Relaxed) >= MAX_BACKLOG {
        return Err(Error::failed("the audit log cannot be written; see the server's log"));
    }
    let state = call.core.ungated_state();
    let line = Line {
        time: Time(Timestamp::now()),
        caller: describe(&caller.principal),
        address: call.options.caller_address.clone(),
        action: action.to_owned(),
        namespace: request.namespace.to_string(),
        subjects: request.subjects.iter().take(MAX_SUBJECTS).map(|it| it.label(&state)).collect(),
        allowed,
        status: None,
    };
    Ok(Entry(Some((log, Box::new(line)))))
}

pub struct Entry<'a>(Option<(&'a AuditLog, Box<Line>)>);

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Line {
    time: Time,
    caller: Value,
    address: Option<String>,
    action: String,
    namespace: String,
    subjects: Vec<Value>,
    allowed: bool,
    /// The HTTP status. An error's text is left out, since it may quote what the caller sent.
    status: Option<u16>,
}

impl Entry<'_> {
    pub fn is_blank(&self) -> bool {
        self.0.is_none()
    }

    pub fn note<T>(mut self, outcome: &Result<T, Error>) {
        if let Some((_, line)) = &mut self.0 {
            let failure = outcome.as_ref().err().map(|error| error.kind);
            line.allowed &=
                !matches!(failure, Some(ErrorKind::Denied | ErrorKind::Unauthenticated));
            line.status = Some(failure.map_or(200, ErrorKind::status));
        }
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let Some((log, mut line)) = self.0.take() else { return };
        let mut text = serde_json::to_string(&line).unwrap_or_default();
        if text.len() > MAX_LINE {
            line.namespace.truncate(line.namespace.floor_char_boundary(128));
            line.subjects = vec![json!({ "Name": "(too long to log)" })];
            text = serde_json::to_string(&line).unwrap_or_default();
        }
        log.backlog.fetch_add(1, Ordering::Relaxed);
        // The thread outlives every sender.
        let _ = log.lines.send(text + "\n");
    }
}

fn describe(principal: &Principal) -> Value {
    match principal {
        Principal::Anonymous => json!({ "Type": "anonymous" }),
        Principal::Token(token) => {
            json!({ "Type": "token", "AccessorID": token.accessor, "Name": token.name })
        }
        Principal::Node(id) => json!({ "Type": "node", "NodeID": id }),
        Principal::Workload(task) => json!({
            "Type": "workload", "Namespace": task.job.namespace, "JobID": task.job.id,
            "AllocID": task.alloc, "Task": task.task,
        }),
        Principal::Introduced(node) => {
            json!({ "Type": "introduction", "NodeName": node.node_name, "NodePool": node.node_pool })
        }
        Principal::NodeCall(call) => json!({ "Type": "node call", "NodeID": call.node }),
        Principal::Unknown => json!({ "Type": "unknown" }),
        Principal::Lapsed => json!({ "Type": "expired" }),
    }
}

struct Sink {
    file: File,
    size: u64,
    path: PathBuf,
    config: AuditConfig,
}

impl Sink {
    fn write(&mut self, line: &str) -> io::Result<()> {
        if self.config.rotate_bytes > 0 && self.size >= self.config.rotate_bytes {
            self.rotate()?;
        }
        // Half a line would spoil the next one too.
        self.file.write_all(line.as_bytes()).inspect_err(|_| drop(self.file.set_len(self.size)))?;
        self.size += line.len() as u64;
        Ok(())
    }

    /// The older a file, the higher the number after its name.
    fn rotate(&mut self) -> io::Result<()> {
        let numbered = |number: usize| match number {
            0 => self.path.clone(),
            _ => self.path.with_added_extension(number.to_string()),
        };
        let most = if self.config.rotate_max_files == 0 {
            usize::MAX
        } else {
            self.config.rotate_max_files
        };
        let present = (0..most).take_while(|number| numbered(*number).is_file()).count();
        for number in (0..present).rev() {
            fs::rename(numbered(number), numbered(number + 1))?;
        }
        (self.file, self.size) = (open(&self.path)?, 0);
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<File> {
    if let Some(directory) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    }
    File::options().create(true).append(true).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_keeps_the_newest_files() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("audit.log");
        let config = AuditConfig { rotate_bytes: 4, rotate_max_files: 2, ..AuditConfig::default() };
        let mut sink = Sink { file: open(&path).unwrap(), size: 0, path, config };
        (1..=7).for_each(|number| sink.write(&format!("{number}\n")).unwrap());
        let read = |name| fs::read_to_string(directory.path().join(name)).unwrap_or_default();
        let files = ["audit.log", "audit.log.1", "audit.log.2", "audit.log.3"].map(read);
        assert_eq!(files, ["7\n", "5\n6\n", "3\n4\n", ""]);
    }
}
