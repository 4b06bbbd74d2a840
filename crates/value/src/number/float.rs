//! Finite binary fractions: exact arithmetic, and rounding as a separate step.

use std::cmp::Ordering;

use dashu_int::ops::{BitTest, DivRem, UnsignedAbs};
use dashu_int::{IBig, UBig};

/// `mantissa * 2^exponent`, with an odd mantissa unless both are zero.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Float {
    pub negative: bool,
    pub mantissa: UBig,
    pub exponent: i64,
}

/// The exponent of the smallest `f64`.
const F64_MIN_EXPONENT: i64 = -1074;

impl Float {
    pub(super) fn new(negative: bool, mantissa: UBig, exponent: i64) -> Float {
        match mantissa.trailing_zeros() {
            Some(zeros) => {
                Float { negative, mantissa: mantissa >> zeros, exponent: exponent + zeros as i64 }
            }
            None => Float { negative, mantissa, exponent: 0 },
        }
    }

    pub(super) fn from_f64(value: f64) -> Float {
        let (biased, fraction) = (value.to_bits() >> 52 & 0x7ff, value.to_bits() & ((1 << 52) - 1));
        let mantissa = if biased == 0 { fraction } else { fraction | 1 << 52 };
        let exponent = biased.max(1) as i64 - 1 + F64_MIN_EXPONENT;
        Float::new(value.is_sign_negative(), mantissa.into(), exponent)
    }

    pub(super) fn to_f64(&self) -> f64 {
        let lowest = (self.magnitude() - i64::from(f64::MANTISSA_DIGITS)).max(F64_MIN_EXPONENT);
        let rounded = self.clone().round_at(lowest);
        let power = match rounded.exponent {
            1024.. => f64::INFINITY,
            normal @ -1022.. => f64::from_bits(((normal + 1023) as u64) << 52),
            subnormal => f64::from_bits(1 << (subnormal - F64_MIN_EXPONENT)),
        };
        let size = rounded.mantissa.to_f64().value() * power;
        if self.negative { -size } else { size }
    }

    /// The integer, if this is one that fits. Negative zero does not.
    pub(super) fn to_i64(&self) -> Option<i64> {
        if !self.is_integer() || self.magnitude() > 64 || self.negative && self.is_zero() {
            return None;
        }
        self.scaled_to(0).try_into().ok()
    }

    pub(super) fn is_zero(&self) -> bool {
        self.mantissa.is_zero()
    }

    pub(super) fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    pub(super) fn bits(&self) -> i64 {
        self.mantissa.bit_len() as i64
    }

    /// The exponent of the lowest power of two above the absolute value.
    pub(super) fn magnitude(&self) -> i64 {
        self.bits() + self.exponent
    }

    /// The signed mantissa that goes with an `exponent` no higher than this number's.
    pub(super) fn scaled_to(&self, exponent: i64) -> IBig {
        let size = IBig::from(&self.mantissa << (self.exponent - exponent) as usize);
        if self.negative { -size } else { size }
    }

    pub(super) fn compare(&self, other: &Float) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        self.scaled_to(exponent).cmp(&other.scaled_to(exponent))
    }

    pub(super) fn negated(&self) -> Float {
        Float { negative: !self.negative, ..self.clone() }
    }

    pub(super) fn add(&self, other: &Float) -> Float {
        let exponent = self.exponent.min(other.exponent);
        let sum = self.scaled_to(exponent) + other.scaled_to(exponent);
        let negative = sum < IBig::ZERO || self.negative && other.negative;
        Float::new(negative, sum.unsigned_abs(), exponent)
    }

    pub(super) fn mul(&self, other: &Float) -> Float {
        let mantissa = &self.mantissa * &other.mantissa;
        Float::new(self.negative != other.negative, mantissa, self.exponent + other.exponent)
    }

    /// The quotient by a divisor other than zero, rounded.
    pub(super) fn div(&self, divisor: &Float, precision: u32) -> Float {
        let shift = (i64::from(precision) + 2 + divisor.bits() - self.bits()).max(0);
        let (quotient, rest) = (&self.mantissa << shift as usize).div_rem(&divisor.mantissa);
        // A last bit that stands for the remainder keeps an inexact quotient from looking like a tie.
        let mantissa = (quotient << 1) + u8::from(!rest.is_zero());
        let exponent = self.exponent - divisor.exponent - shift - 1;
        Float::new(self.negative != divisor.negative, mantissa, exponent).round(precision)
    }

    /// Drops the fraction. An integer has no negative zero.
    pub(super) fn trunc(&self) -> Float {
        let whole = &self.mantissa >> (-self.exponent).max(0) as usize;
        Float::new(self.negative && !whole.is_zero(), whole, self.exponent.max(0))
    }

    /// Rounds to `precision` bits, half to even.
    pub(super) fn round(self, precision: u32) -> Float {
        let lowest = self.magnitude() - i64::from(precision);
        self.round_at(lowest)
    }

    /// Rounds to a multiple of `2^lowest`, half to even.
    fn round_at(self, lowest: i64) -> Float {
        if lowest <= self.exponent {
            return self;
        }
        let dropped = (lowest - self.exponent) as usize;
        let kept = &self.mantissa >> dropped;
        // The mantissa is odd, so only a single dropped bit can be an exact half.
        let up = self.mantissa.bit(dropped - 1) && (dropped > 1 || kept.bit(0));
        Float::new(self.negative, kept + u8::from(up), lowest)
    }
}
