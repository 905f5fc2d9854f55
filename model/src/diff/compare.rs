//! Compares two JSON objects, member by member.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{DiffKind, FieldDiff, ObjectDiff};
use crate::Extra;
use crate::schema::{Field, Kind};

/// The old and the new, either of which may be absent.
pub type Pair<'a, T> = [Option<&'a T>; 2];

/// `known` describes the object's fields. Any other is compared by the shape of its value.
pub fn object(name: &str, sides: Pair<Extra>, known: &[Field]) -> ObjectDiff {
    let keys: BTreeSet<_> = sides.iter().flatten().flat_map(|side| side.keys()).collect();
    let (mut fields, mut objects) = (Vec::new(), Vec::new());
    for key in keys {
        let declared = known.iter().find(|field| field.name == key);
        if declared.is_some_and(|field| !field.is_diffed) {
            continue;
        }
        let values = sides.map(|side| side?.get(key).filter(|value| !is_empty(value)));
        let Some(sample) = values[1].or(values[0]) else { continue };
        let item_name = declared.map_or(&**key, |field| field.item_name);
        match (declared.map_or(Kind::Any, |field| field.kind), sample) {
            // Its entries count as fields of the block around it, such as `Meta[owner]`.
            (Kind::Map(Kind::Text), _) => fields.extend(leaves(key, values)),
            (Kind::List(Kind::Block(schema)) | Kind::Map(Kind::Block(schema)), _) => {
                objects.extend(list(item_name, values, schema.fields));
            }
            (Kind::Map(_), _) => {
                objects.push(object_diff(key, values, leaves("", values), Vec::new()))
            }
            (kind, Value::Object(_)) => {
                let known = if let Kind::Block(schema) = kind { schema.fields } else { &[] };
                objects.push(object(key, values.map(|value| value?.as_object()), known));
            }
            (_, Value::Array(items)) if items.iter().all(Value::is_object) => {
                objects.extend(list(item_name, values, &[]));
            }
            (_, Value::Array(_)) => objects.push(set(key, values)),
            _ => {
                // A zero is not stored, but a block that is there has one all the same.
                let text = |at: usize| values[at].map(text).or(sides[at].and(zero_like(sample)));
                fields.push(field(key, [text(0), text(1)]));
            }
        }
    }
    objects.retain(|object| object.kind != DiffKind::Unchanged);
    object_diff(name, sides, fields, objects)
}

fn list(item_name: &str, sides: Pair<Value>, known: &[Field]) -> Vec<ObjectDiff> {
    let key = known.iter().find(|field| field.is_diff_key);
    let identify = |block: &Extra| match key {
        Some(field) => block.get(field.name).map(text).unwrap_or_default(),
        None => Value::from(block.clone()).to_string(),
    };
    pair_up(sides, identify).map(|(_, items)| object(item_name, items, known)).collect()
}

/// Matches the blocks of two lists or maps. Those of one identity are matched in their order.
pub fn pair_up<'a>(
    sides: Pair<'a, Value>,
    identify: impl Fn(&Extra) -> String,
) -> impl Iterator<Item = (String, Pair<'a, Extra>)> {
    let mut pairs = BTreeMap::<_, Pair<Extra>>::new();
    for (at, side) in sides.into_iter().enumerate() {
        let listed = side.and_then(Value::as_array).into_iter().flatten();
        let mapped = side.and_then(Value::as_object).into_iter().flat_map(Extra::values);
        let mut seen = BTreeMap::<String, usize>::new();
        for block in listed.chain(mapped).filter_map(Value::as_object) {
            let identity = identify(block);
            let nth = seen.entry(identity.clone()).or_default();
            pairs.entry((identity, *nth)).or_default()[at] = Some(block);
            *nth += 1;
        }
    }
    pairs.into_iter().map(|((identity, _), pair)| (identity, pair))
}

/// A list of words. A change of order alone shows as an edit without changed fields.
fn set(name: &str, sides: Pair<Value>) -> ObjectDiff {
    let [old, new] = sides.map(|side| {
        BTreeSet::from_iter(side.and_then(Value::as_array).into_iter().flatten().map(text))
    });
    let fields =
        old.union(&new).map(|word| field(name, [&old, &new].map(|s| s.get(word).cloned())));
    let mut diff = object_diff(name, sides, fields.collect(), Vec::new());
    if diff.kind == DiffKind::Unchanged && sides[0] != sides[1] {
        diff.kind = DiffKind::Edited;
    }
    diff
}

/// A field for each value at any depth, with a name such as `args[0]`.
fn leaves(prefix: &str, sides: Pair<Value>) -> Vec<FieldDiff> {
    fn collect(path: String, value: &Value, found: &mut impl FnMut(String, String)) {
        let within =
            |key: &str| if path.is_empty() { key.into() } else { format!("{path}[{key}]") };
        match value {
            Value::Object(members) => {
                members.iter().for_each(|(key, member)| collect(within(key), member, found));
            }
            Value::Array(items) => (items.iter().enumerate())
                .for_each(|(at, item)| collect(within(&at.to_string()), item, found)),
            _ => found(path, text(value)),
        }
    }
    let mut texts = BTreeMap::<String, [Option<String>; 2]>::new();
    for (at, side) in sides.into_iter().enumerate() {
        let mut found = |path, text| texts.entry(path).or_default()[at] = Some(text);
        if let Some(value) = side {
            collect(prefix.to_owned(), value, &mut found);
        }
    }
    texts.into_iter().map(|(name, texts)| field(&name, texts)).collect()
}

fn field(name: &str, [old, new]: [Option<String>; 2]) -> FieldDiff {
    let kind = kind_of([old.as_ref(), new.as_ref()], old != new);
    let [old, new] = [old, new].map(Option::unwrap_or_default);
    FieldDiff { kind, name: name.to_owned(), old, new, annotations: Vec::new() }
}

fn object_diff<T>(
    name: &str,
    sides: Pair<T>,
    fields: Vec<FieldDiff>,
    objects: Vec<ObjectDiff>,
) -> ObjectDiff {
    let differs = !objects.is_empty() || fields.iter().any(|f| f.kind != DiffKind::Unchanged);
    ObjectDiff { kind: kind_of(sides, differs), name: name.to_owned(), fields, objects }
}

fn kind_of<T>(sides: Pair<T>, differs: bool) -> DiffKind {
    match sides {
        [None, Some(_)] => DiffKind::Added,
        [Some(_), None] => DiffKind::Deleted,
        _ if differs => DiffKind::Edited,
        _ => DiffKind::Unchanged,
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn zero_like(value: &Value) -> Option<String> {
    match value {
        Value::Bool(_) => Some("false".to_owned()),
        Value::Number(_) => Some("0".to_owned()),
        _ => None,
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
