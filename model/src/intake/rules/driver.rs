//! Rules for a task's `config` block.

use super::Report;
use crate::Task;

/// A newer driver may know more keys, so only one that is a slip away from a known key is refused.
pub fn check(task: &Task, report: &mut Report) {
    let Some(kind) = task.driver_kind() else { return };
    for key in task.config.keys().filter(|key| !kind.keys().any(|known| known == *key)) {
        let unknown = format!("The {} driver has no setting {key:.80?}", kind.name());
        match kind.keys().find(|known| is_one_slip_apart(key.as_bytes(), known.as_bytes())) {
            Some(meant) => report.problem(format_args!("{unknown}; did you mean {meant:?}?")),
            None => report.warn(format_args!("{unknown} that Drover knows of")),
        }
    }
}

/// A slip adds, drops or changes one letter, or swaps two.
fn is_one_slip_apart(a: &[u8], b: &[u8]) -> bool {
    let shared = a.iter().zip(b).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    let (a, b) = (&a[shared..], &b[shared..]);
    let is_swap = matches!((a, b), ([p, q, a @ ..], [r, s, b @ ..]) if (p, q, a) == (s, r, b));
    let (after_a, after_b) = (a.get(1..), b.get(1..));
    is_swap || after_a == after_b || after_a == Some(b) || Some(a) == after_b
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::from_json;

    #[test]
    fn a_slip_is_refused_and_any_other_unknown_key_gets_a_warning() {
        let checked = |driver: &str, key: &str| {
            let task = from_json(json!({"Driver": driver, "Config": {key: "x"}})).unwrap();
            let mut report = Report::default();
            check(&task, &mut report);
            report.finish().map(|warnings| warnings.len()).map_err(|it| it.to_string())
        };
        for key in ["comand", "commandd", "commnad", "commend", "Command"] {
            assert!(checked("exec", key).unwrap_err().ends_with(r#"mean "command"?"#), "{key}");
        }
        assert_eq!(checked("docker", "volume_driver"), Ok(0));
        assert_eq!(checked("docker", "yet_to_come"), Ok(1));
        assert_eq!(checked("qemu", "comand"), Ok(0));
    }
}
