//! Compares two JSON objects, member by member.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{DiffKind, FieldDiff, ObjectDiff};
use crate::Extra;

/// The old and the new, either of which may be absent.
pub type Pair<'a, T> = [Option<&'a T>; 2];

/// Maps whose entries count as fields of the block around them, such as `Meta[owner]`.
const INLINE_MAPS: &[&str] =
    &["Args", "CanaryMeta", "Env", "GetterHeaders", "GetterOptions", "Meta", "TaggedAddresses"];
/// Blocks whose shape their author chooses.
const FREE_FORM: &[&str] = &["Config", "Header", "Policy"];
/// Lists of blocks: what one item is called, and the field by which it is known across versions.
/// An item without one is never edited, only deleted and added.
const LISTS: &[(&str, &str, Option<&str>)] = &[
    ("Actions", "Action", Some("Name")),
    ("Affinities", "Affinity", None),
    ("Artifacts", "Artifact", Some("RelativeDest")),
    ("Checks", "Check", Some("Name")),
    ("Constraints", "Constraint", None),
    ("Devices", "Device", Some("Name")),
    ("DynamicPorts", "Dynamic Port", Some("Label")),
    ("Identities", "Identity", Some("Name")),
    ("Links", "Link", None),
    ("Networks", "Network", Some("Mode")),
    ("ReservedPorts", "Static Port", Some("Label")),
    ("ScalingPolicies", "Scaling", Some("Type")),
    ("Services", "Service", Some("Name")),
    ("Spreads", "Spread", Some("Attribute")),
    ("Templates", "Template", Some("DestPath")),
    ("VolumeMounts", "VolumeMount", Some("Destination")),
    ("Volumes", "Volume", Some("Name")),
];

pub fn object(name: &str, sides: Pair<Extra>, skipped: &[&str]) -> ObjectDiff {
    let keys: BTreeSet<_> = sides.iter().flatten().flat_map(|side| side.keys()).collect();
    let (mut fields, mut objects) = (Vec::new(), Vec::new());
    for key in keys.into_iter().filter(|key| !skipped.contains(&key.as_str())) {
        let values = sides.map(|side| side?.get(key).filter(|value| !is_empty(value)));
        let Some(sample) = values[1].or(values[0]) else { continue };
        let is_listed = LISTS.iter().any(|(list, ..)| list == key);
        match sample {
            Value::Object(_) if INLINE_MAPS.contains(&key.as_str()) => {
                fields.extend(leaves(key, values));
            }
            Value::Object(_) if FREE_FORM.contains(&key.as_str()) => {
                objects.push(summed(key, values, leaves("", values), Vec::new()));
            }
            Value::Object(_) if !is_listed => {
                // A scaling policy's target only repeats the names around it.
                objects.push(object(key, values.map(|value| value?.as_object()), &["Target"]));
            }
            Value::Array(items) if !items.iter().all(Value::is_object) => {
                objects.push(set(key, values));
            }
            Value::Array(_) | Value::Object(_) => objects.extend(list(key, values)),
            _ => {
                // A zero is not stored, but a block that is there has one all the same.
                let text = |at: usize| values[at].map(text).or(sides[at].and(zero_like(sample)));
                fields.push(field(key, [text(0), text(1)]));
            }
        }
    }
    objects.retain(|object| object.kind != DiffKind::Unchanged);
    summed(name, sides, fields, objects)
}

fn list<'a>(key: &'a str, sides: Pair<'a, Value>) -> impl Iterator<Item = ObjectDiff> {
    let known = LISTS.iter().find(|(list, ..)| *list == key);
    let (noun, identity) = known.map_or((key, None), |(_, noun, identity)| (noun, *identity));
    let identify = move |block: &Extra| match identity {
        Some(field) => block.get(field).map(text).unwrap_or_default(),
        None => Value::from(block.clone()).to_string(),
    };
    pair_up(sides, identify).map(move |(_, items)| object(noun, items, &["Target"]))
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
    let mut diff = summed(name, sides, fields.collect(), Vec::new());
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
        side.inspect(|value| collect(prefix.to_owned(), value, &mut found));
    }
    texts.into_iter().map(|(name, texts)| field(&name, texts)).collect()
}

fn field(name: &str, [old, new]: [Option<String>; 2]) -> FieldDiff {
    let kind = kind_of([old.as_ref(), new.as_ref()], old != new);
    let [old, new] = [old, new].map(Option::unwrap_or_default);
    FieldDiff { kind, name: name.to_owned(), old, new, annotations: Vec::new() }
}

fn summed<T>(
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
