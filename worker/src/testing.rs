//! What the tests share.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use drover_model::{AllocId, from_json};
use serde_json::{Value, json};

use crate::assignment::Assignment;
use crate::files::open_path;

const PATIENCE: Duration = Duration::from_secs(60);

/// An allocation of a service job with this group. Tasks get the defaults that a server would give.
pub fn assignment(mut group: Value) -> Assignment {
    group["Name"] = "g".into();
    for task in group.get_mut("Tasks").and_then(Value::as_array_mut).into_iter().flatten() {
        let defaults = [("Driver", json!("raw_exec")), ("KillTimeout", json!(5_000_000_000_i64))];
        for (field, default) in defaults {
            task.as_object_mut().unwrap().entry(field).or_insert(default);
        }
    }
    let job = json!({"ID": "j", "TaskGroups": [group]});
    let id = AllocId::random();
    from_json(json!({"ID": id, "Name": "j.g[3]", "TaskGroup": "g", "Job": job})).unwrap()
}

/// Waits until `check` has a result.
pub async fn until<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match check() {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("no sign of {what}"))
}

/// A zombie does not count: where nothing reaps orphans, it stays for ever.
pub fn is_running(pid: i32) -> bool {
    crate::host::process(pid).is_some_and(|stat| stat.state != 'Z')
}

/// Makes directories so many deep, and opens the last.
pub fn nest(top: &Path, depth: usize) -> File {
    (0..depth).fold(File::open(top).unwrap(), |parent, _| {
        let child = open_path(&parent).join("d");
        std::fs::create_dir(&child).unwrap();
        File::open(child).unwrap()
    })
}
