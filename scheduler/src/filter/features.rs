//! What a group uses that a built-in worker may not have.

use drover_model::{TaskGroup, WorkerFeature};
use drover_template::Template;

/// Each feature comes with the words that tell a user about it.
pub fn used_by(group: &TaskGroup) -> Vec<(WorkerFeature, String)> {
    let used = WorkerFeature::ALL.into_iter().filter_map(|feature| {
        let first_use = feature.first_use(group)?;
        let is_one_of_many =
            matches!(feature, WorkerFeature::AllDriverSettings | WorkerFeature::AllOfConsul);
        Some((feature, if is_one_of_many { first_use } else { feature.name().to_owned() }))
    });
    let templates = group.tasks.iter().flat_map(|task| &task.templates);
    let mut functions = Vec::from_iter(
        (templates.flat_map(|it| Template::needs(&it.data, &it.left_delim, &it.right_delim)))
            .map(|(feature, name)| (feature, format!("the template function {name:?}"))),
    );
    functions.dedup_by_key(|(feature, _)| *feature);
    used.chain(functions).collect()
}
