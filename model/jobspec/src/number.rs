//! HCL's numbers. Whole ones stay exact, so that a long ID keeps its digits.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use hcl_edit::expr::BinaryOperator;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Whole(i128),
    /// Finite, and either fractional or too large to be exact.
    Real(f64),
}

impl Number {
    pub fn from_f64(real: f64) -> Result<Self, String> {
        const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        if !real.is_finite() {
            Err("the result is not a finite number".to_owned())
        } else if real.fract() == 0.0 && real.abs() <= EXACT {
            Ok(Self::Whole(real as i128))
        } else {
            Ok(Self::Real(real))
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }

    pub fn to_i64(self) -> Option<i64> {
        match self {
            Self::Whole(whole) => whole.try_into().ok(),
            Self::Real(_) => None,
        }
    }

    pub fn to_json(self) -> serde_json::Value {
        let exact = match self {
            Self::Whole(whole) => serde_json::Number::from_i128(whole),
            Self::Real(_) => None,
        };
        exact.map_or_else(|| self.to_f64().into(), Into::into)
    }

    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => left.cmp(&right),
            _ => self.to_f64().total_cmp(&other.to_f64()),
        }
    }

    /// Applies one of the five arithmetic operators.
    pub fn apply(self, operator: BinaryOperator, right: Self) -> Result<Self, String> {
        type Exact = fn(i128, i128) -> Option<i128>;
        let (exact, inexact): (Exact, fn(f64, f64) -> f64) = match operator {
            BinaryOperator::Plus => (i128::checked_add, |a, b| a + b),
            BinaryOperator::Minus => (i128::checked_sub, |a, b| a - b),
            BinaryOperator::Mul => (i128::checked_mul, |a, b| a * b),
            _ if right == Self::Whole(0) => return Err("division by zero".to_owned()),
            BinaryOperator::Div => (|a, b| a.checked_div(b).filter(|q| q * b == a), |a, b| a / b),
            _ => (i128::checked_rem, |a, b| a % b),
        };
        if let (Self::Whole(left), Self::Whole(right)) = (self, right)
            && let Some(whole) = exact(left, right)
        {
            return Ok(Self::Whole(whole));
        }
        Self::from_f64(inexact(self.to_f64(), right.to_f64()))
    }
}

impl FromStr for Number {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let real = || Self::from_f64(text.parse().ok()?).ok();
        let number = text.parse().ok().map(Self::Whole).or_else(real);
        number.ok_or_else(|| "this is not a number".to_owned())
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(whole) => whole.fmt(f),
            // The last digit of a sum such as 0.1 + 0.2 is noise from binary arithmetic.
            Self::Real(real) => format!("{real:.15e}").parse().unwrap_or(*real).fmt(f),
        }
    }
}
