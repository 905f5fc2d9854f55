//! `csvdecode`: a map for each row, with the first row for its keys.

use std::collections::BTreeSet;

use csv_core::{ReadFieldResult, Reader};

use super::{Call, Function, Outcome};
use crate::value::{NODE_WEIGHT, Value};

pub(super) const FUNCTIONS: &[Function] = &[("csvdecode", 1..=1, csvdecode)];

fn csvdecode(call: &mut Call) -> Outcome {
    let text = call.text(0)?;
    call.budget.spend(text.matches([',', '\n', '\r']).count() * NODE_WEIGHT)?;
    let mut rows = rows(&text).into_iter();
    let names = rows.next().ok_or("there is no header line")?;
    let mut seen = BTreeSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
        return Err(format!("the column \"{name:.80}\" comes twice"));
    }
    call.budget.spend(rows.len().saturating_mul(names.iter().map(String::len).sum()))?;
    let maps = rows.zip(2_usize..).map(|(row, number)| {
        let (found, wanted) = (row.len(), names.len());
        if found != wanted {
            return Err(format!("row {number} has {found} fields, and the header has {wanted}"));
        }
        Ok(Value::Map(names.iter().cloned().zip(row.into_iter().map(Value::Text)).collect()))
    });
    maps.collect()
}

fn rows(text: &str) -> Vec<Vec<String>> {
    let (mut reader, mut rest) = (Reader::new(), text.as_bytes());
    // No field is longer than the whole text.
    let (mut field, mut length) = (vec![0; text.len() + 1], 0);
    let (mut rows, mut row) = (Vec::new(), Vec::new());
    loop {
        let (result, read, written) = reader.read_field(rest, &mut field[length..]);
        (rest, length) = (&rest[read..], length + written);
        match result {
            ReadFieldResult::InputEmpty => {}
            ReadFieldResult::End | ReadFieldResult::OutputFull => return rows,
            ReadFieldResult::Field { record_end } => {
                row.push(String::from_utf8_lossy(&field[..std::mem::take(&mut length)]).into());
                rows.extend(record_end.then(|| std::mem::take(&mut row)));
            }
        }
    }
}
