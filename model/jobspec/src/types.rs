//! The types that a variable can declare.

use hcl_edit::expr::{Expression, ObjectKey};

use super::source::Fault;
use super::value::Value;

pub(super) enum Type {
    Any,
    Text,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(Vec<(String, Type)>),
}

impl Type {
    pub fn parse(expr: &Expression) -> Result<Self, Fault> {
        let invalid = || {
            Fault::new(
                expr,
                "expected a type such as string, number, bool or list(string), unquoted",
            )
        };
        if let Some(name) = expr.as_variable() {
            return match name.as_str() {
                "any" => Ok(Self::Any),
                "string" => Ok(Self::Text),
                "number" => Ok(Self::Number),
                "bool" => Ok(Self::Bool),
                _ => Err(invalid()),
            };
        }
        let call = expr.as_func_call().filter(|call| call.args.len() == 1).ok_or_else(invalid)?;
        match (call.name.name.as_str(), call.args.get(0).ok_or_else(invalid)?) {
            ("list", inner) => Ok(Self::List(Self::parse(inner)?.into())),
            ("set", inner) => Ok(Self::Set(Self::parse(inner)?.into())),
            ("map", inner) => Ok(Self::Map(Self::parse(inner)?.into())),
            ("tuple", Expression::Array(items)) => {
                items.iter().map(Self::parse).collect::<Result<_, _>>().map(Self::Tuple)
            }
            ("object", Expression::Object(fields)) => {
                let fields = fields.iter().map(|(key, value)| match key {
                    ObjectKey::Ident(name) => {
                        Ok((name.as_str().into(), Self::parse(value.expr())?))
                    }
                    ObjectKey::Expression(_) => Err(invalid()),
                });
                fields.collect::<Result<_, _>>().map(Self::Object)
            }
            _ => Err(invalid()),
        }
    }

    /// The type of a variable that has only a default.
    pub fn of(default: &Value) -> Self {
        match default {
            Value::Null => Self::Any,
            Value::Bool(_) => Self::Bool,
            Value::Number(_) => Self::Number,
            Value::Text(_) => Self::Text,
            Value::List(_) | Value::Set(_) => Self::List(Self::Any.into()),
            Value::Map(_) => Self::Map(Self::Any.into()),
        }
    }

    /// Whether a value on the command line is taken as it is, and not as an expression.
    pub fn is_literal(&self) -> bool {
        matches!(self, Self::Any | Self::Text | Self::Number | Self::Bool)
    }

    pub fn convert(&self, value: &Value) -> Result<Value, String> {
        let each = |inner: &Self| -> Result<Vec<_>, _> {
            value.list()?.iter().map(|item| inner.convert(item)).collect()
        };
        match self {
            _ if *value == Value::Null => Ok(Value::Null),
            Self::Any => Ok(value.clone()),
            Self::Text => value.text().map(Value::Text),
            Self::Number => value.number().map(Value::Number),
            Self::Bool => value.boolean().map(Value::Bool),
            Self::List(inner) => each(inner).map(Value::List),
            Self::Set(inner) => each(inner).map(Value::set),
            Self::Tuple(types) if types.len() == value.list()?.len() => {
                types.iter().zip(value.list()?).map(|(inner, item)| inner.convert(item)).collect()
            }
            Self::Tuple(types) => Err(format!("expected a list of exactly {}", types.len())),
            Self::Map(inner) => {
                let entries = value.map()?.iter().map(|(k, v)| Ok((k.clone(), inner.convert(v)?)));
                entries.collect::<Result<_, _>>().map(Value::Map)
            }
            Self::Object(fields) => {
                let map = value.map()?;
                let entries = fields.iter().map(|(key, inner)| {
                    let field =
                        map.get(key).ok_or_else(|| format!("the key {key:?} is missing"))?;
                    Ok((key.clone(), inner.convert(field)?))
                });
                entries.collect::<Result<_, _>>().map(Value::Map)
            }
        }
    }
}
