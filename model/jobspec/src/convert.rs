//! Turns an attribute's value into the JSON that its field takes.

use drover_model::Span;
use drover_model::schema::{Field, Kind};
use serde_json::Value as Json;

use super::value::Value;

/// `kind` is the field's own, or that of its items.
pub(super) fn convert(field: &Field, kind: &Kind, value: &Value) -> Result<Json, String> {
    let (min, max) = field.file_bounds;
    match kind {
        Kind::Text | Kind::Name => value.text().map(Json::String),
        Kind::Bool => value.boolean().map(Json::Bool),
        Kind::Int(..) => match value.whole()? {
            whole if (min..=max).contains(&whole) => Ok(whole.into()),
            whole => Err(format!("{whole} is out of range")),
        },
        Kind::Duration => {
            let nanos = match value {
                Value::Text(text) => text.parse().ok().map(|span: Span| span.0),
                other => other.whole().ok(),
            };
            nanos.map(Json::from).ok_or_else(|| value.mismatch(r#"a duration such as "30s""#))
        }
        Kind::Any
        | Kind::Block(_)
        | Kind::List(Kind::Block(_))
        | Kind::Map(Kind::Block(_) | Kind::Any) => Err("expected a block; remove the =".to_owned()),
        Kind::List(kind) => value.list()?.iter().map(|item| convert(field, kind, item)).collect(),
        Kind::Map(kind) => {
            let entry = |(key, value)| Ok((key, convert(field, kind, value)?));
            value.map()?.iter().map(entry).collect()
        }
    }
}
