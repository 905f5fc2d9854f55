//! Turns a task's `config` block into a command.

use std::path::PathBuf;

use drover_model::Task;
use serde_json::Value;

use crate::alloc_dir::AllocDir;
use crate::env::Environment;
use crate::process::{Launch, parse_signal};

pub const RAW_EXEC: &str = "raw_exec";
const MAX_OOM_SCORE: u16 = 1000;

/// An error says what is wrong with the task's settings.
pub fn launch(task: &Task, env: Environment, dir: &AllocDir) -> Result<Launch, String> {
    let task_dir = dir.task(&task.name);
    let (mut command, mut args, mut work_dir) = (String::new(), Vec::new(), task_dir.clone());
    let mut oom_score_adj = 0;
    for (key, value) in &task.config {
        let text = |value: &Value| match value {
            Value::String(text) => env.expand_setting(text),
            Value::Bool(flag) => Ok(flag.to_string()),
            // A job's numbers arrive as floats, and 3 should not become "3.0".
            Value::Number(number) => Ok(number.as_f64().unwrap_or_default().to_string()),
            _ => Err(format!("{key:?} must hold text")),
        };
        match (key.as_str(), value) {
            ("command", _) => command = text(value)?,
            ("args", Value::Array(items)) => {
                args = items.iter().map(text).collect::<Result<_, _>>()?
            }
            ("args", _) => return Err("\"args\" must be a list".to_owned()),
            ("work_dir", _) => work_dir = text(value)?.into(),
            ("oom_score_adj", _) => {
                let given = text(value)?.parse().ok().filter(|score| *score <= MAX_OOM_SCORE);
                oom_score_adj = given.ok_or("\"oom_score_adj\" must be from 0 to 1000")?;
            }
            _ => {
                return Err(format!("the setting {key:?} is not supported by the built-in worker"));
            }
        }
    }
    if command.is_empty() {
        return Err("Missing required argument: \"command\"".to_owned());
    }
    if !work_dir.is_absolute() {
        return Err("\"work_dir\" must be an absolute path".to_owned());
    }
    if !task.kill_signal.is_empty() {
        parse_signal(&task.kill_signal)?;
    }
    // The task's own files come before the PATH.
    let own = [task_dir.join("local").join(&command), task_dir.join(&command)];
    Ok(Launch {
        program: own.into_iter().find(|path| path.is_file()).unwrap_or(PathBuf::from(command)),
        args,
        env: env.variables,
        work_dir,
        user: Some(task.user.clone()).filter(|user| !user.is_empty()),
        cgroup: None,
        oom_score_adj,
        task: task.name.clone(),
        alloc_dir: dir.path().to_owned(),
        logs: task.log_config,
    })
}

#[cfg(test)]
mod tests {
    use drover_model::{Node, from_json};
    use serde_json::json;

    use super::*;

    #[test]
    fn settings_become_a_command_or_an_error() {
        for (config, expected) in [
            (
                json!({"command": "a", "args": ["b c", 3.0, 0.5, true]}),
                r#"a ["b c", "3", "0.5", "true"]"#,
            ),
            (json!({"args": []}), "Missing required argument"),
            (json!({"command": "a", "args": "b"}), r#""args" must be a list"#),
            (json!({"command": ["a"]}), r#""command" must hold text"#),
            (json!({"command": "a", "work_dir": "b"}), r#""work_dir" must be an absolute path"#),
            (json!({"command": "${X}"}), "Unknown variable"),
            (json!({"command": "a", "image": "b"}), r#"the setting "image" is not supported"#),
        ] {
            let task: Task = from_json(json!({"Name": "t", "Config": config})).unwrap();
            let env = Environment::new(Node::default().into(), "global".into(), []);
            let text = launch(&task, env, &AllocDir::at("/absent".into()))
                .map_or_else(|error| error, |it| format!("{} {:?}", it.program.display(), it.args));
            assert!(text.starts_with(expected), "{text}");
        }
    }
}
