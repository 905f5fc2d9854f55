//! Functions on lists, sets and maps.

use std::collections::BTreeSet;

use super::{Call, Function, MANY, Outcome};
use crate::value::{Map, NODE_WEIGHT, Value, unify};

pub(super) const FUNCTIONS: &[Function] = &[
    ("chunklist", 2..=2, |call| {
        let size = Some(call.count(1)?).filter(|&size| size > 0).unwrap_or(usize::MAX);
        Ok(call.args[0].list()?.chunks(size).map(|chunk| Value::List(chunk.to_vec())).collect())
    }),
    ("coalesce", 1..=MANY, |call| {
        let mut args = call.args.to_vec();
        unify(&mut args);
        args.into_iter().find(|arg| *arg != Value::Null).ok_or("every argument is null".into())
    }),
    ("coalescelist", 1..=MANY, |call| {
        let first = lists(call)?.into_iter().find(|list| !list.is_empty());
        first.map(|list| Value::List(list.to_vec())).ok_or("every list is empty".into())
    }),
    ("compact", 1..=1, |call| {
        let kept = |item: &&Value| **item != Value::Null && **item != Value::from("");
        call.args[0].list()?.iter().filter(kept).map(Value::text).collect()
    }),
    ("concat", 1..=MANY, |call| Ok(Value::List(lists(call)?.concat()))),
    ("contains", 2..=2, |call| Ok(call.args[0].list()?.contains(&call.args[1]).into())),
    ("distinct", 1..=1, |call| {
        let (mut items, mut seen) = (call.args[0].list()?.to_vec(), BTreeSet::new());
        unify(&mut items);
        items.retain(|item| seen.insert(identity(item)));
        Ok(Value::List(items))
    }),
    ("element", 2..=2, |call| {
        let (items, index) = (call.args[0].list()?, call.args[1].whole()?);
        let index = index.checked_rem_euclid(items.len() as i64).ok_or("the list is empty")?;
        Ok(items[index as usize].clone())
    }),
    ("flatten", 1..=1, |call| Ok(Value::List(flatten(call.args[0].list()?)))),
    ("index", 2..=2, |call| call.args[0].get(&call.args[1]).cloned()),
    ("keys", 1..=1, |call| Ok(call.args[0].map()?.keys().cloned().collect())),
    ("length", 1..=1, |call| Ok(call.args[0].clone().into_pairs()?.len().into())),
    ("lookup", 3..=3, |call| {
        Ok(call.args[0].map()?.get(&call.text(1)?).unwrap_or(&call.args[2]).clone())
    }),
    ("merge", 0..=MANY, |call| {
        let mut merged = Map::new();
        for arg in call.args.iter().filter(|arg| **arg != Value::Null) {
            merged.extend(arg.map()?.clone());
        }
        Ok(Value::Map(merged))
    }),
    ("setintersection", 1..=MANY, |call| {
        let mut members = call.args[0].list()?.to_vec();
        for other in &lists(call)?[1..] {
            let other: BTreeSet<_> = other.iter().map(identity).collect();
            members.retain(|member| other.contains(&identity(member)));
        }
        Ok(Value::set(members))
    }),
    ("setproduct", 2..=MANY, setproduct),
    ("setunion", 1..=MANY, |call| Ok(Value::set(lists(call)?.concat()))),
    ("slice", 3..=3, |call| {
        let items = call.args[0].list()?.get(call.count(1)?..call.count(2)?);
        Ok(Value::List(items.ok_or("the indexes are outside the list, or reversed")?.to_vec()))
    }),
    ("sort", 1..=1, |call| {
        let mut texts = call.args[0].texts()?;
        texts.sort();
        Ok(texts.into_iter().collect())
    }),
    ("values", 1..=1, |call| Ok(call.args[0].map()?.values().cloned().collect())),
    ("zipmap", 2..=2, |call| {
        let (keys, values) = (call.args[0].texts()?, call.args[1].list()?);
        if keys.len() != values.len() {
            return Err(format!("there are {} keys for {} values", keys.len(), values.len()));
        }
        Ok(Value::Map(keys.into_iter().zip(values.iter().cloned()).collect()))
    }),
];

fn lists<'a>(call: &Call<'a>) -> Result<Vec<&'a [Value]>, String> {
    call.args.iter().map(Value::list).collect()
}

/// Text that is equal for equal values, and can be ordered.
fn identity(value: &Value) -> String {
    value.to_json().to_string()
}

fn flatten(items: &[Value]) -> Vec<Value> {
    items.iter().flat_map(|item| item.list().map_or_else(|_| vec![item.clone()], flatten)).collect()
}

fn setproduct(call: &mut Call) -> Outcome {
    let mut rows = vec![Vec::new()];
    for list in lists(call)? {
        let mut longer = Vec::new();
        for (row, item) in rows.iter().flat_map(|row| list.iter().map(move |item| (row, item))) {
            let row: Vec<Value> = row.iter().chain([item]).cloned().collect();
            call.budget.spend(row.iter().map(|item| NODE_WEIGHT + item.measure().0).sum())?;
            longer.push(row);
        }
        rows = longer;
    }
    Ok(rows.into_iter().map(Value::List).collect())
}
