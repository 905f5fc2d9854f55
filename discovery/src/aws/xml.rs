//! As much XML as EC2's replies need.

/// The text of each element at a path such as `/Response/Errors`. Entities stay as they are.
pub fn texts<'a>(document: &'a str, wanted: &str) -> Vec<&'a str> {
    let (mut path, mut found) = (String::new(), Vec::new());
    for (tag, text) in document.split('<').filter_map(|piece| piece.split_once('>')) {
        if tag.starts_with('/') {
            path.truncate(path.rfind('/').unwrap_or_default());
        } else if !tag.starts_with(['?', '!']) && !tag.ends_with('/') {
            path.extend(["/", tag.split_whitespace().next().unwrap_or_default()]);
            found.extend((path == wanted).then(|| text.trim()));
        }
    }
    found
}
