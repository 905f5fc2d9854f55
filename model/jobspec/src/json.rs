//! Jobs that are already in the API's JSON.

use drover_model::Job;
use drover_model::schema::{Block, Field, Kind, Schema, Syntax};
use serde_json::Value as Json;

use super::Object;
use super::budget::{Budget, FIELD_WEIGHT};
use super::source::Source;
use crate::Error;

pub(super) fn job(source: &Source) -> Result<Json, Error> {
    let mut document = source.json()?;
    let mut fields = document.as_object_mut().into_iter().flatten();
    let wrapped =
        fields.find(|(key, _)| key.eq_ignore_ascii_case("Job")).map(|(_, job)| job.take());
    let invalid = |why: &str| Error::new(format!("{}: {why}", source.name));
    let job = object(&Job::SCHEMA, wrapped.unwrap_or(document), "Job", &mut Budget::default())
        .map_err(|why| invalid(&why))?;
    if job["ID"].is_null() && job["Name"].is_null() {
        return Err(invalid("the job has no ID; expected JSON like that of `job run -output`"));
    }
    Ok(job)
}

/// Names match in any case, as they do in Go. A field that the schema lacks is passed on.
fn object(schema: &Schema, json: Json, path: &str, budget: &mut Budget) -> Result<Json, String> {
    let Json::Object(given) = json else {
        return Err(format!("{path} must be an object"));
    };
    budget.spend(path.len() + schema.fields.len() * FIELD_WEIGHT)?;
    let mut object = schema.unset_object();
    for (key, json) in given {
        let is_it =
            |f: &&Field| f.api_name.eq_ignore_ascii_case(&key) && f.syntax != Syntax::Hidden;
        match schema.fields.iter().find(is_it) {
            Some(_) if json.is_null() => None,
            Some(field) => {
                let is_unchecked = field.syntax == Syntax::Json { checked: false };
                let kind = if is_unchecked { &Kind::Any } else { &field.kind };
                let checked = value(kind, json, &format!("{path}.{}", field.api_name), budget)?;
                object.insert(field.api_name.to_owned(), checked)
            }
            None => object.insert(key, json),
        };
    }
    Ok(object.into())
}

fn value(kind: &Kind, json: Json, path: &str, budget: &mut Budget) -> Result<Json, String> {
    budget.spend(path.len())?;
    let expected = match (kind, json) {
        (Kind::Block(schema), json) => return object(schema, json, path, budget),
        (Kind::Map(Kind::Any), json @ Json::Object(_))
        | (Kind::Text | Kind::Name, json @ Json::String(_))
        | (Kind::Bool, json @ Json::Bool(_))
        | (Kind::Any, json) => return Ok(json),
        (Kind::List(kind), Json::Array(all)) => return items(kind, all, path, budget),
        (Kind::Map(kind), Json::Object(map)) => return entries(kind, map, path, budget),
        (Kind::Int(..) | Kind::Duration, json) if json.is_i64() => return Ok(json),
        (Kind::List(_), _) => "a list",
        (Kind::Map(_), _) => "an object",
        (Kind::Text | Kind::Name, _) => "a string",
        (Kind::Bool, _) => "true or false",
        (Kind::Int(..), _) => "a whole number",
        (Kind::Duration, _) => "a whole number of nanoseconds",
    };
    Err(format!("{path} must be {expected}"))
}

fn items(kind: &Kind, items: Vec<Json>, path: &str, budget: &mut Budget) -> Result<Json, String> {
    let item = |(at, item)| value(kind, item, &format!("{path}[{at}]"), budget);
    items.into_iter().enumerate().map(item).collect()
}

fn entries(kind: &Kind, map: Object, path: &str, budget: &mut Budget) -> Result<Json, String> {
    let entry = |(key, json)| value(kind, json, &format!("{path}.{key}"), budget).map(|v| (key, v));
    map.into_iter().map(entry).collect()
}
