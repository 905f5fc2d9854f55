//! The variables in the name of a service that has a proxy. The server fills them in, and not the
//! client, since the proxy's task is named after the service.

use std::collections::BTreeMap;

use crate::intake::shape::MAX_NAME_BYTES;
use crate::{Job, TaskGroup};

type Table = BTreeMap<String, String>;

/// Those that all the groups of a job share.
pub struct Variables(Table);

impl Variables {
    pub fn of(job: &Job) -> Self {
        let own = [
            ("NOMAD_JOB_ID", &*job.id),
            ("NOMAD_JOB_NAME", &*job.name),
            ("NOMAD_REGION", &*job.region),
            ("NOMAD_ALLOC_INDEX", "0"),
        ];
        Self(table(&own, &job.meta))
    }

    pub fn fill_in(&self, group: &mut TaskGroup) {
        let own = table(&[("NOMAD_GROUP_NAME", &*group.name)], &group.meta);
        let look_up = |name: &str| own.get(name).or_else(|| self.0.get(name));
        for service in group.services.iter_mut().filter(|it| it.proxy_kind().is_some()) {
            // A value that holds another variable would change again at the next submission.
            let is_final = |name: &String| expand(name, look_up).as_ref() == Some(name);
            if let Some(name) = expand(&service.name, look_up).filter(is_final) {
                service.name = name;
            }
        }
    }
}

fn table(own: &[(&str, &str)], meta: &Table) -> Table {
    let meta = meta.iter().flat_map(|(key, value)| {
        let key = key.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
        [key.to_uppercase(), key].map(|key| (format!("NOMAD_META_{key}"), value.clone()))
    });
    own.iter().map(|(name, value)| (name.to_string(), value.to_string())).chain(meta).collect()
}

/// Leaves unknown variables for the client. `None` if the name would grow too long.
fn expand<'a>(name: &str, look_up: impl Fn(&str) -> Option<&'a String>) -> Option<String> {
    let mut expanded = String::new();
    for piece in name.split_inclusive('}') {
        let known = piece.strip_suffix('}').and_then(|piece| {
            let (before, variable) = piece.rsplit_once("${")?;
            Some([before, look_up(variable)?.as_str()])
        });
        let [text, value] = known.unwrap_or([piece, ""]);
        if expanded.len() + text.len() + value.len() > MAX_NAME_BYTES {
            return None;
        }
        expanded.extend([text, value]);
    }
    Some(expanded)
}
