//! Arithmetic. A result is computed exactly and rounded once, to its more precise operand.

use super::float::Float;
use super::{FULL_PRECISION, Number, NumberError, Repr, fits};

impl Number {
    pub fn add(&self, other: &Number) -> Result<Number, NumberError> {
        if let Some(sum) = self.small_result(other, i64::checked_add) {
            return Ok(sum);
        }
        match (self.float(), other.float()) {
            (Some(a), Some(b)) => Number::rounded(a.add(&b), self.joint_precision(other)),
            (None, None) if self != other => Err(NumberError::Undefined),
            (None, _) => Ok(self.clone()),
            (_, None) => Ok(other.clone()),
        }
    }

    pub fn sub(&self, other: &Number) -> Result<Number, NumberError> {
        self.small_result(other, i64::checked_sub).map_or_else(|| self.add(&other.neg()), Ok)
    }

    /// The product. Unlike other results, it gains the precision that it needs, up to 512 bits.
    pub fn mul(&self, other: &Number) -> Result<Number, NumberError> {
        let multiply = |a: i64, b| a.checked_mul(b).filter(|&n| n != 0 || a >= 0 && b >= 0);
        if let Some(product) = self.small_result(other, multiply) {
            return Ok(product);
        }
        match (self.float(), other.float()) {
            (Some(a), Some(b)) => {
                let product = a.mul(&b).round(FULL_PRECISION);
                let precision = self.joint_precision(other).max(product.bits() as u32);
                Number::rounded(product, precision)
            }
            _ if self.is_zero() || other.is_zero() => Err(NumberError::Undefined),
            _ => Ok(Number(Repr::Infinite { negative: self.signs_differ(other) })),
        }
    }

    /// The quotient. Dividing anything but zero by zero gives an infinity.
    pub fn div(&self, other: &Number) -> Result<Number, NumberError> {
        let divide = |a: i64, b| (a != 0 && a.checked_rem(b)? == 0).then(|| a / b);
        if let Some(quotient) = self.small_result(other, divide) {
            return Ok(quotient);
        }
        let (negative, precision) = (self.signs_differ(other), self.joint_precision(other));
        match (self.float(), other.float()) {
            (Some(a), Some(b)) if !b.is_zero() => Number::rounded(a.div(&b, precision), precision),
            (Some(a), Some(_)) if a.is_zero() => Err(NumberError::Undefined),
            (None, None) => Err(NumberError::Undefined),
            (Some(_), None) => Number::rounded(Float::new(negative, 0u8.into(), 0), precision),
            (_, Some(_)) => Ok(Number(Repr::Infinite { negative })),
        }
    }

    /// The remainder, with this number's sign. Modulo zero is the number itself.
    pub fn rem(&self, other: &Number) -> Result<Number, NumberError> {
        if other.is_zero() {
            return Ok(self.clone());
        }
        let precision = self.precision();
        if let (Some(a), Some(b)) = (self.to_i64(), other.to_i64())
            && a != 0
            && fits(a, precision - 1)
        {
            return Ok(Number::small(a.wrapping_rem(b), precision));
        }
        let (Some(a), Some(b)) = (self.float(), other.float()) else {
            return Err(NumberError::Undefined);
        };
        // OpenTofu rounds at each of these steps, and it shows: `1 % 0.1` is 0.
        let times = a.div(&b, self.joint_precision(other)).trunc().round(precision);
        Number::rounded(a.add(&b.mul(&times).round(precision).negated()), precision)
    }

    #[must_use]
    pub fn neg(&self) -> Number {
        match (self.to_i64(), self.float()) {
            (Some(value), _) if value != 0 && value != i64::MIN => {
                Number::small(-value, self.precision())
            }
            (_, Some(float)) => Number::exact(float.negated(), self.precision()),
            (_, None) => Number(Repr::Infinite { negative: !self.has_minus_sign() }),
        }
    }

    #[must_use]
    pub fn abs(&self) -> Number {
        if self.has_minus_sign() { self.neg() } else { self.clone() }
    }

    /// The nearest whole number toward zero.
    #[must_use]
    pub fn trunc(&self) -> Number {
        self.whole(false)
    }

    #[must_use]
    pub fn floor(&self) -> Number {
        self.whole(self.has_minus_sign())
    }

    #[must_use]
    pub fn ceil(&self) -> Number {
        self.whole(!self.has_minus_sign())
    }

    fn whole(&self, away_from_zero: bool) -> Number {
        let Repr::Big(big) = &self.0 else { return self.clone() };
        let mut whole = big.float.trunc();
        if away_from_zero && !big.float.is_integer() {
            whole = whole.add(&Float::new(big.float.negative, 1u8.into(), 0));
        }
        Number::exact(whole, big.precision)
    }

    fn small_result(
        &self,
        other: &Number,
        operation: impl Fn(i64, i64) -> Option<i64>,
    ) -> Option<Number> {
        let (Repr::Small { value: a, .. }, Repr::Small { value: b, .. }) = (&self.0, &other.0)
        else {
            return None;
        };
        let precision = self.joint_precision(other);
        operation(*a, *b).filter(|n| fits(*n, precision)).map(|n| Number::small(n, precision))
    }

    fn joint_precision(&self, other: &Number) -> u32 {
        self.precision().max(other.precision())
    }

    fn signs_differ(&self, other: &Number) -> bool {
        self.has_minus_sign() != other.has_minus_sign()
    }
}
