//! Numbers: binary floats of up to 512 bits, with a fast path for small integers.
//!
//! Each number remembers its precision, as OpenTofu's do: 512 bits if it was parsed, 64 if it was
//! counted and 53 if it was an `f64`. That decides how a result is rounded and how many digits it
//! prints with, so that a provider's `0.1` reads and compares as `0.1`.

mod arithmetic;
mod decimal;
mod float;
mod parse;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use dashu_int::ops::{BitTest, UnsignedAbs};
use dashu_int::{IBig, UBig};

use self::decimal::Decimal;
pub use self::decimal::Notation;
use self::float::Float;

const FULL_PRECISION: u32 = 512;
const INT_PRECISION: u32 = 64;

/// The largest binary exponent, up or down: about 1e157826. Writing a number takes that many digits.
const MAX_EXPONENT: i64 = 1 << 19;

/// A number of the language.
///
/// `==` is the language's: fractions are equal if they print alike. [`Number::compare`] is exact, so
/// the two can disagree, and numbers are not `Ord`.
#[derive(Clone)]
pub struct Number(Repr);

#[derive(Clone)]
enum Repr {
    /// Every integer in range but for negative zero.
    Small {
        value: i64,
        precision: u32,
    },
    Big(Arc<Big>),
    Infinite {
        negative: bool,
    },
}

struct Big {
    float: Float,
    precision: u32,
    /// The digits that it was parsed from, if it prints with the same.
    written: Option<Decimal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("a number is required")]
    Syntax,
    #[error("the number is beyond the supported range, about 1e-157826 to 1e157826")]
    OutOfRange,
    /// Such as zero divided by zero.
    #[error("the result is not a number")]
    Undefined,
}

impl Number {
    pub const ZERO: Number = Number::small(0, f64::MANTISSA_DIGITS);
    pub const INFINITY: Number = Number(Repr::Infinite { negative: false });
    pub const NEG_INFINITY: Number = Number(Repr::Infinite { negative: true });

    /// The same number as an `f64`, which must not be NaN.
    pub fn from_f64(value: f64) -> Option<Number> {
        if value.is_infinite() {
            return Some(Number(Repr::Infinite { negative: value < 0.0 }));
        }
        (!value.is_nan()).then(|| Number::exact(Float::from_f64(value), f64::MANTISSA_DIGITS))
    }

    /// The same number as an integer, however many bits that takes.
    pub fn from_bigint(value: &IBig) -> Result<Number, NumberError> {
        let magnitude = value.unsigned_abs();
        let bits = u32::try_from(magnitude.bit_len()).map_err(|_| NumberError::OutOfRange)?;
        Number::rounded(Float::new(*value < IBig::ZERO, magnitude, 0), bits.max(INT_PRECISION))
    }

    /// The number, if it is whole and fits.
    pub fn to_i64(&self) -> Option<i64> {
        match self.0 {
            Repr::Small { value, .. } => Some(value),
            _ => self.is_zero().then_some(0),
        }
    }

    /// The nearest `f64`.
    pub fn to_f64(&self) -> f64 {
        match &self.0 {
            Repr::Small { value, .. } => *value as f64,
            Repr::Big(big) => big.float.to_f64(),
            Repr::Infinite { negative: true } => f64::NEG_INFINITY,
            Repr::Infinite { negative: false } => f64::INFINITY,
        }
    }

    /// The number, if an `f64` holds it exactly.
    pub fn to_exact_f64(&self) -> Option<f64> {
        let nearest = self.to_f64();
        Number::from_f64(nearest).filter(|back| back.compare(self).is_eq()).map(|_| nearest)
    }

    /// The number, if it is whole.
    pub fn to_bigint(&self) -> Option<IBig> {
        let float = self.float().filter(|float| float.is_integer())?;
        Some(float.scaled_to(0))
    }

    pub fn is_integer(&self) -> bool {
        match &self.0 {
            Repr::Small { .. } => true,
            Repr::Big(big) => big.float.is_integer(),
            Repr::Infinite { .. } => false,
        }
    }

    pub fn is_infinite(&self) -> bool {
        matches!(self.0, Repr::Infinite { .. })
    }

    pub fn is_zero(&self) -> bool {
        match &self.0 {
            Repr::Small { value, .. } => *value == 0,
            Repr::Big(big) => big.float.is_zero(),
            Repr::Infinite { .. } => false,
        }
    }

    /// Whether the number is less than zero.
    pub fn is_negative(&self) -> bool {
        self.has_minus_sign() && !self.is_zero()
    }

    /// Orders by exact value, as the language's `<` and `>` do.
    pub fn compare(&self, other: &Number) -> Ordering {
        if let (Repr::Small { value: a, .. }, Repr::Small { value: b, .. }) = (&self.0, &other.0) {
            return a.cmp(b);
        }
        let end = |n: &Number| i8::from(n.is_infinite()) * if n.has_minus_sign() { -1 } else { 1 };
        match (self.float(), other.float()) {
            (Some(a), Some(b)) => a.compare(&b),
            _ => end(self).cmp(&end(other)),
        }
    }

    /// The text of Go's `%e`, `%f` or `%g`. With no precision, it has the fewest digits that tell
    /// this number from its neighbours.
    pub fn format(&self, notation: Notation, precision: Option<usize>) -> String {
        let Some(float) = self.float() else {
            return if self.has_minus_sign() { "-Inf" } else { "+Inf" }.to_owned();
        };
        let digits = match (&self.0, precision) {
            (_, Some(_)) => Decimal::exact(&float),
            (Repr::Big(big), None) => big.shortest().into_owned(),
            (_, None) => Decimal::shortest(&float, self.precision()),
        };
        digits.format(float.negative, notation, precision)
    }

    /// Roughly how many digits its exponent adds to its text.
    #[inline]
    pub(crate) fn extra_digits(&self) -> usize {
        match &self.0 {
            Repr::Big(big) => big.float.magnitude().unsigned_abs() as usize * 3 / 10,
            _ => 0,
        }
    }

    const fn small(value: i64, precision: u32) -> Number {
        Number(Repr::Small { value, precision })
    }

    fn exact(float: Float, precision: u32) -> Number {
        match float.to_i64() {
            Some(value) => Number::small(value, precision),
            None => Number(Repr::Big(Arc::new(Big { float, precision, written: None }))),
        }
    }

    fn rounded(float: Float, precision: u32) -> Result<Number, NumberError> {
        let float = float.round(precision);
        if float.magnitude().abs() > MAX_EXPONENT {
            return Err(NumberError::OutOfRange);
        }
        Ok(Number::exact(float, precision))
    }

    /// The exact value, unless it is infinite.
    fn float(&self) -> Option<Cow<'_, Float>> {
        match &self.0 {
            Repr::Small { value, .. } => {
                Some(Cow::Owned(Float::new(*value < 0, value.unsigned_abs().into(), 0)))
            }
            Repr::Big(big) => Some(Cow::Borrowed(&big.float)),
            Repr::Infinite { .. } => None,
        }
    }

    fn precision(&self) -> u32 {
        match &self.0 {
            Repr::Small { precision, .. } => *precision,
            Repr::Big(big) => big.precision,
            Repr::Infinite { .. } => INT_PRECISION,
        }
    }

    /// Unlike `is_negative`, true of negative zero.
    fn has_minus_sign(&self) -> bool {
        match &self.0 {
            Repr::Small { value, .. } => *value < 0,
            Repr::Big(big) => big.float.negative,
            Repr::Infinite { negative } => *negative,
        }
    }

    fn as_fraction(&self) -> Option<&Big> {
        match &self.0 {
            Repr::Big(big) if !big.float.is_integer() => Some(big),
            _ => None,
        }
    }
}

impl Big {
    fn shortest(&self) -> Cow<'_, Decimal> {
        match &self.written {
            Some(written) => Cow::Borrowed(written),
            None => Cow::Owned(Decimal::shortest(&self.float, self.precision)),
        }
    }
}

/// Whether `precision` bits hold `value` and each integer next to it.
fn fits(value: i64, precision: u32) -> bool {
    i64::BITS - value.unsigned_abs().leading_zeros() <= precision
}

impl PartialEq for Number {
    fn eq(&self, other: &Number) -> bool {
        match (self.as_fraction(), other.as_fraction()) {
            (Some(a), Some(b)) => {
                a.precision == b.precision && a.float == b.float
                    || a.float.negative == b.float.negative && a.shortest() == b.shortest()
            }
            (None, None) => self.compare(other).is_eq(),
            _ => false,
        }
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match (self.to_i64(), self.as_fraction()) {
            (Some(value), _) => value.hash(state),
            (_, Some(fraction)) => fraction.shortest().hash(state),
            _ => self.float().hash(state),
        }
    }
}

/// The text that converting to a string gives: never with an exponent.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Repr::Small { value, precision } if fits(value, precision) => value.fmt(f),
            _ => f.write_str(&self.format(Notation::Fixed, None)),
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Number {
        Number::small(value, INT_PRECISION)
    }
}

impl From<i32> for Number {
    fn from(value: i32) -> Number {
        Number::from(i64::from(value))
    }
}

impl From<u64> for Number {
    fn from(value: u64) -> Number {
        match i64::try_from(value) {
            Ok(value) => Number::from(value),
            Err(_) => Number::exact(Float::new(false, UBig::from(value), 0), INT_PRECISION),
        }
    }
}

impl From<usize> for Number {
    fn from(value: usize) -> Number {
        Number::from(value as u64)
    }
}
