//! What a group uses that a built-in worker may not have.

use drover_model::{TaskGroup, WorkerFeature};
use drover_template::{Error, Template};

/// Each feature comes with the words that tell a user about it.
pub fn used_by(group: &TaskGroup) -> Vec<(WorkerFeature, String)> {
    let used = WorkerFeature::ALL.into_iter().filter_map(|feature| {
        let first_use = feature.first_use(group)?;
        let is_one_of_many = feature == WorkerFeature::AllDriverSettings;
        Some((feature, if is_one_of_many { first_use } else { feature.name().to_owned() }))
    });
    let mut templates = group.tasks.iter().flat_map(|task| &task.templates);
    let unknown_function = templates.find_map(|template| {
        match Template::parse(&template.data, &template.left_delim, &template.right_delim) {
            Err(Error::UnknownFunction { name, .. }) => Some((
                WorkerFeature::AllTemplateFunctions,
                format!("the template function {name:?}"),
            )),
            _ => None,
        }
    });
    used.chain(unknown_function).collect()
}
