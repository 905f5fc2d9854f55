//! Turns blocks into the API's objects, as the schema directs.

use std::collections::BTreeSet;

use drover_model::Job;
use drover_model::schema::{Block as _, Field, Kind, Schema};
use hcl_edit::Span;
use hcl_edit::structure::{Attribute, Block, Body};
use serde_json::Value as Json;

use super::Object;
use super::budget::FIELD_WEIGHT;
use super::convert::convert;
use super::eval::Evaluator;
use super::finish::finish;
use super::source::{At, Fault};
use super::value::Value;
use super::variables::only;
use drover_source::suggestion;

/// A block as written, or one that a `dynamic` block makes.
struct Instance<'a> {
    name: &'a str,
    labels: Vec<String>,
    body: &'a Body,
    origin: &'a Block,
}

impl<'a> From<&'a Block> for Instance<'a> {
    fn from(block: &'a Block) -> Self {
        let labels = block.labels.iter().map(|label| label.as_str().to_owned()).collect();
        Self { name: block.ident.as_str(), labels, body: &block.body, origin: block }
    }
}

type Visitor<'v> = &'v mut dyn FnMut(&mut Evaluator, &Instance) -> Result<(), Fault>;

pub(super) fn job(evaluator: &mut Evaluator, block: &Block) -> Result<Json, Fault> {
    object(evaluator, &Job::SCHEMA, &block.into())
}

fn object(evaluator: &mut Evaluator, schema: &Schema, block: &Instance) -> Result<Json, Fault> {
    evaluator.budget.spend(schema.fields.len() * FIELD_WEIGHT).at(block.origin)?;
    let mut object = schema.unset_object();
    let label = schema.label();
    check_labels(block, label.is_some())?;
    object.extend(label.map(|field| (field.api_name.to_owned(), block.labels[0].as_str().into())));

    let mut seen = BTreeSet::new();
    for attribute in block.body.attributes() {
        let key = attribute.key.as_str();
        let field = find(schema, block.name, key, attribute)?;
        seen.insert(field.name);
        let value = evaluator.eval(&attribute.value)?;
        if value != Value::Null {
            let json = convert(field, &field.kind, &value).map_err(|why| format!("{key}: {why}"));
            object.insert(field.api_name.to_owned(), json.at(attribute)?);
        }
    }
    each_block(evaluator, block.body, &mut |evaluator, inner| {
        let field = find(schema, block.name, inner.name, inner.origin)?;
        let repeats = matches!(field.kind, Kind::List(Kind::Block(_)) | Kind::Map(Kind::Block(_)));
        if !seen.insert(field.name) && !repeats {
            let message = format!("{} may have only one {}", block.name, inner.name);
            return Err(Fault::new(inner.origin, message));
        }
        add_block(evaluator, field, inner, &mut object)
    })?;
    finish(schema, &mut object).map_err(|why| format!("{} {why}", block.name)).at(block.origin)?;
    Ok(object.into())
}

fn check_labels(block: &Instance, labelled: bool) -> Result<(), Fault> {
    let name = block.name;
    match (labelled, block.labels.len()) {
        (true, 1) | (false, 0) => Ok(()),
        (true, _) => Err(format!(r#"expected one label, as in {name} "example" {{"#)),
        (false, _) => Err(format!("expected no label, as in {name} {{")),
    }
    .at(block.origin)
}

fn find<'s>(
    schema: &'s Schema,
    block: &str,
    key: &str,
    place: &impl Span,
) -> Result<&'s Field, Fault> {
    schema.keys().find_map(|(known, field)| (known == key).then_some(field)).ok_or_else(|| {
        let hint = suggestion(key, schema.keys().map(|(known, _)| known));
        Fault::new(place, format!("unknown key {key:?} in {block}{hint}"))
    })
}

fn add_block(
    evaluator: &mut Evaluator,
    field: &Field,
    block: &Instance,
    parent: &mut Object,
) -> Result<(), Fault> {
    let slot = parent.entry(field.api_name).or_insert(Json::Null);
    match field.kind {
        Kind::Block(schema) => *slot = object(evaluator, schema, block)?,
        Kind::List(Kind::Block(schema)) => push(slot, object(evaluator, schema, block)?),
        Kind::Map(Kind::Block(schema)) => {
            let entry = object(evaluator, schema, block)?;
            slot[&block.labels[0]] = entry;
        }
        Kind::Map(Kind::Any) => {
            check_labels(block, false)?;
            let mut settings = config(evaluator, block.body)?;
            settings.retain(|_, value| !value.is_null());
            *slot = settings.into();
        }
        Kind::Map(kind) => {
            check_labels(block, false)?;
            *slot = map(evaluator, field, kind, block.body)?;
        }
        _ => {
            let message = format!("expected {} = VALUE, found a block", block.name);
            return Err(Fault::new(block.origin, message));
        }
    }
    Ok(())
}

fn push(slot: &mut Json, item: Json) {
    match slot {
        Json::Array(items) => items.push(item),
        _ => *slot = Json::Array(vec![item]),
    }
}

fn map(evaluator: &mut Evaluator, field: &Field, kind: &Kind, body: &Body) -> Result<Json, Fault> {
    if let Some(block) = body.blocks().next() {
        return Err(Fault::new(block, "expected name = value, found a block"));
    }
    let entry = |attribute: &Attribute| {
        let key = attribute.key.as_str();
        evaluator.budget.spend(key.len()).at(attribute)?;
        let value = convert(field, kind, &evaluator.eval(&attribute.value)?);
        Ok((key.to_owned(), value.map_err(|why| format!("{key}: {why}")).at(attribute)?))
    };
    body.attributes().map(entry).collect()
}

/// A body with no schema, in the form that drivers read: each block is a list of objects.
fn config(evaluator: &mut Evaluator, body: &Body) -> Result<Object, Fault> {
    /// Each label nests the block two levels deeper.
    const MAX_LABELS: usize = 4;
    let mut object = Object::new();
    for attribute in body.attributes() {
        evaluator.budget.spend(attribute.key.len()).at(attribute)?;
        let json = evaluator.eval(&attribute.value)?.to_json();
        // A map that is written out counts as a block. A computed one does not.
        let json = if attribute.value.is_object() { Json::Array(vec![json]) } else { json };
        object.insert(attribute.key.as_str().to_owned(), json);
    }
    each_block(evaluator, body, &mut |evaluator, block| {
        if block.labels.len() > MAX_LABELS {
            return Err(Fault::new(block.origin, format!("expected at most {MAX_LABELS} labels")));
        }
        let content = Json::Object(config(evaluator, block.body)?);
        let wrap = |inner, label: &String| Json::from_iter([(label, Json::Array(vec![inner]))]);
        push(
            object.entry(block.name).or_insert(Json::Null),
            block.labels.iter().rfold(content, wrap),
        );
        Ok(())
    })?;
    Ok(object)
}

/// Visits the blocks of `body` in order, with `dynamic` ones expanded.
fn each_block(evaluator: &mut Evaluator, body: &Body, visit: Visitor) -> Result<(), Fault> {
    let mut paid_visit = |evaluator: &mut Evaluator, block: &Instance| {
        let text: usize = block.labels.iter().map(|label| FIELD_WEIGHT + label.len()).sum();
        evaluator.budget.spend(FIELD_WEIGHT + block.name.len() + text).at(block.origin)?;
        visit(evaluator, block)
    };
    body.blocks().try_for_each(|block| match block.ident.as_str() {
        "dynamic" => expand(evaluator, block, &mut paid_visit),
        _ => paid_visit(evaluator, &block.into()),
    })
}

fn expand(evaluator: &mut Evaluator, dynamic: &Block, visit: Visitor) -> Result<(), Fault> {
    only(dynamic, &["for_each", "iterator", "labels", "content"])?;
    let attribute = |key| dynamic.body.get_attribute(key).map(|attribute| &attribute.value);
    let contents: Vec<_> = dynamic.body.blocks().collect();
    let ([name], Some(collection), [content]) =
        (dynamic.labels.as_slice(), attribute("for_each"), contents.as_slice())
    else {
        return Err(Fault::new(dynamic, "dynamic needs one label, for_each and one content block"));
    };
    let iterator = match attribute("iterator") {
        Some(expr) => expr.as_variable().ok_or_else(|| Fault::new(expr, "expected a name"))?,
        None => name.as_str(),
    };
    for (key, value) in evaluator.eval(collection)?.into_pairs().at(collection)? {
        evaluator.budget.spend(iterator.len()).at(dynamic)?;
        let item = Value::Map([("key".to_owned(), key), ("value".to_owned(), value)].into());
        evaluator.with(iterator, item, |evaluator| {
            let labels = match attribute("labels") {
                Some(expr) => evaluator.eval(expr)?.texts().at(expr)?,
                None => Vec::new(),
            };
            visit(
                evaluator,
                &Instance { name: name.as_str(), labels, body: &content.body, origin: dynamic },
            )
        })?;
    }
    Ok(())
}
