//! What a group uses that a built-in worker may not have.

use drover_model::{TaskGroup, WorkerFeature};
use drover_template::{Error, Template};

/// Each feature comes with the words that tell a user about it.
pub fn used_by(group: &TaskGroup) -> Vec<(WorkerFeature, String)> {
    let used = WorkerFeature::ALL.into_iter().filter(|feature| feature.first_use(group).is_some());
    let templates = group.tasks.iter().filter_map(|task| task.extra.get("Templates")?.as_array());
    let unknown_function = templates.flatten().find_map(|template| {
        let text = |field: &str| template[field].as_str().unwrap_or_default();
        match Template::parse(text("EmbeddedTmpl"), text("LeftDelim"), text("RightDelim")) {
            Err(Error::UnknownFunction { name, .. }) => Some((
                WorkerFeature::AllTemplateFunctions,
                format!("the template function {name:?}"),
            )),
            _ => None,
        }
    });
    used.map(|feature| (feature, feature.name().to_owned())).chain(unknown_function).collect()
}
