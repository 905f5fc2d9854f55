//! The kind of value that each Rust type stands for in a job.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::Kind;
use crate::{
    Extra, GroupName, JobId, JobPayload, MaybeKeyword, Namespace, Region, Span, Timestamp,
};

pub trait FieldType {
    const KIND: Kind;
    /// Whether zero, or an empty block, differs from "not set".
    const KEEPS_ZERO: bool = matches!(Self::KIND, Kind::Block(_));
}

macro_rules! kinds {
    ($($($type:ty),+ => $kind:expr;)*) => {$($(
        impl FieldType for $type {
            const KIND: Kind = $kind;
        }
    )+)*};
}

kinds! {
    bool => Kind::Bool;
    String, JobPayload => Kind::Text;
    JobId, Namespace, Region, GroupName => Kind::Name;
    i8 => Kind::Int(i8::MIN as i64, i8::MAX as i64);
    u8 => Kind::Int(0, u8::MAX as i64);
    u16 => Kind::Int(0, u16::MAX as i64);
    i32 => Kind::Int(i32::MIN as i64, i32::MAX as i64);
    // Go reads a count into a signed number.
    u32 => Kind::Int(0, i32::MAX as i64);
    u64 => Kind::Int(0, i64::MAX);
    i64, Timestamp => Kind::Int(i64::MIN, i64::MAX);
    Span => Kind::Duration;
    Extra => Kind::Map(&Kind::Any);
    Value => Kind::Any;
}

impl<K> FieldType for MaybeKeyword<K> {
    const KIND: Kind = Kind::Text;
}

impl<T: FieldType> FieldType for Option<T> {
    const KIND: Kind = T::KIND;
    const KEEPS_ZERO: bool = true;
}

impl<T: FieldType> FieldType for Box<T> {
    const KIND: Kind = T::KIND;
}

impl<T: FieldType> FieldType for Arc<T> {
    const KIND: Kind = T::KIND;
}

impl<T: FieldType> FieldType for Vec<T> {
    const KIND: Kind = Kind::List(&T::KIND);
}

impl<T: FieldType> FieldType for BTreeMap<String, T> {
    const KIND: Kind = Kind::Map(&T::KIND);
}
