//! The `${...}` in a rule's `BindName` and in a method's `TokenNameFormat`.

/// Replaces each `${NAME}` with what `look_up` gives for it. A value is never expanded again.
pub fn expand(
    mut rest: &str,
    mut look_up: impl FnMut(&str) -> Result<String, String>,
) -> Result<String, String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        let (name, after) = after.split_once('}').ok_or("a ${ is never closed")?;
        text += before;
        text += &look_up(name.trim())?;
        rest = after;
    }
    Ok(text + rest)
}
