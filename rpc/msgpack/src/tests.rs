use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use crate::{Dialect, decode, decode_exact};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Wrapped(Option<u8>),
    Pair(i64, char),
    Named { ratio: f32, by_number: BTreeMap<u16, ()> },
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Sample {
    name: String,
    numbers: Vec<i64>,
    raw: ByteBuf,
    shapes: Vec<Shape>,
}

fn packed(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).unwrap()
}

fn refusal(value: &Value) -> String {
    decode::<Sample>(&packed(value), Dialect::Go).unwrap_err().to_string()
}

#[test]
fn reads_what_rmp_serde_writes_and_refuses_any_part_of_it() {
    let sample = Sample {
        name: "é".repeat(200),
        numbers: (0..63).flat_map(|bit| [1 << bit, -1 << bit]).chain([i64::MIN]).collect(),
        raw: vec![0xff, 0].into(),
        shapes: vec![
            Shape::Unit,
            Shape::Wrapped(None),
            Shape::Pair(-200, 'ß'),
            Shape::Named { ratio: 0.1, by_number: [(300, ())].into() },
        ],
    };
    let bytes = packed(&sample);
    assert_eq!(decode::<Sample>(&bytes, Dialect::Go).unwrap(), sample);
    assert!((0..bytes.len()).all(|end| decode::<Sample>(&bytes[..end], Dialect::Go).is_err()));
}

#[test]
fn in_go_nil_is_unset_and_text_may_be_bytes() {
    let bytes = b"\x84\xa7numbers\xc0\xa4name\xa2x\xff\xa5other\x91\x81\x01\x02\xa3raw\xa1\xff";
    let expected = Sample { name: "x\u{fffd}".into(), raw: vec![0xff].into(), ..Sample::default() };
    assert_eq!(decode::<Sample>(bytes, Dialect::Go).unwrap(), expected);
    assert!(decode_exact::<Sample>(bytes).is_err());
}

#[test]
fn an_error_says_where() {
    assert_eq!(
        refusal(&json!({"numbers": [1, null]})),
        "numbers[1]: invalid type: nil, expected i64"
    );
    assert_eq!(refusal(&json!({"shapes": ["Pair"]})), "shapes[0]: a variant lacks its value");
    assert_eq!(refusal(&json!([])), "invalid type: sequence, expected struct Sample");
}

#[test]
fn nesting_is_bounded_without_a_scan() {
    let error = decode::<Value>(&vec![0x91; 200_000], Dialect::Go).unwrap_err().to_string();
    assert!(decode_exact::<Value>(&vec![0x91; 200_000]).is_err());
    assert!(error.ends_with("nested deeper than 128 levels"), "{error}");
}
