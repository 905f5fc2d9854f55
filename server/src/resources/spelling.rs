//! Finds a service whatever the case of its name and its namespace, since DNS knows no case.

use drover_model::{Caller, Capability, Namespace, ServiceName};
use drover_rpc::Error;
use drover_storage::State;

use crate::pipeline::Call;

/// How many spellings of a name's beginning are followed at once.
const MAX_PREFIXES: usize = 16;

/// The service that the call means. It is denied unless the caller may read that one's namespace.
pub fn service(call: &Call<'_>, asked: &ServiceName) -> Result<(Namespace, ServiceName), Error> {
    let state = call.core.ungated_state();
    let namespace = namespace(&call.options.namespace, &call.caller(), &state)?;
    let name = closest(asked, |from| state.first_service_from(&namespace, from));
    Ok((namespace, name.map_or_else(|| asked.clone(), Into::into)))
}

/// The choice does not depend on what the namespaces hold, so none can answer for another's service.
pub fn namespace(asked: &Namespace, caller: &Caller, state: &State) -> Result<Namespace, Error> {
    let is_readable =
        |it: &Namespace| caller.workload().is_some() || caller.may(Some(it), Capability::ReadJob);
    let found = closest(asked, |from| state.first_namespace_from(from));
    found.map(Namespace::from).filter(is_readable).ok_or_else(Error::denied)
}

/// The name itself if the index has it, and else one that differs from it in case, lower case
/// first. `first_from` gives the index's first name that is not less than its argument.
fn closest<'a>(name: &str, first_from: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let exists = |name: &str| first_from(name) == Some(name);
    if exists(name) {
        return Some(name.to_owned());
    }
    let mut prefixes = vec![String::new()];
    for letter in name.chars() {
        let upper = letter.is_ascii_alphabetic().then(|| letter.to_ascii_uppercase());
        let cases = [Some(letter.to_ascii_lowercase()), upper].into_iter().flatten();
        let longer = prefixes.iter().flat_map(|it| cases.clone().map(move |c| format!("{it}{c}")));
        prefixes = longer.filter(|it| first_from(it).is_some_and(|n| n.starts_with(it))).collect();
        prefixes.truncate(MAX_PREFIXES);
        if prefixes.is_empty() {
            break;
        }
    }
    prefixes.into_iter().find(|name| exists(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exact_name_wins_and_else_the_one_with_lower_case_first() {
        let index = ["API-2", "Api-2", "Web", "Website", "db", "dbS", "web"];
        let first_from = |from: &str| index.into_iter().find(|name| *name >= from);
        for (asked, expected) in [
            ("Web", Some("Web")),
            ("WEB", Some("web")),
            ("website", Some("Website")),
            ("api-2", Some("Api-2")),
            ("dbs", Some("dbS")),
            ("we", None),
            ("webs", None),
            ("", None),
        ] {
            assert_eq!(closest(asked, first_from).as_deref(), expected, "{asked}");
        }
    }
}
