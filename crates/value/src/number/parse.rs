//! Text to numbers.

use std::str::FromStr;
use std::sync::Arc;

use dashu_int::UBig;

use super::decimal::Decimal;
use super::float::Float;
use super::{FULL_PRECISION, MAX_EXPONENT, Number, NumberError, Repr};

/// With no more digits or powers of ten than this, a number prints as it was written.
const FAITHFUL_DIGITS: usize = 100;

impl Number {
    /// Reads a decimal number, such as `-1.5e3` or `.5`, to 512 bits. As in OpenTofu, `Inf` and a
    /// binary exponent (`1p4`) count too.
    pub fn parse(text: &str) -> Result<Number, NumberError> {
        let negative = text.starts_with('-');
        if let Some(value) = text.parse().ok().filter(|value| *value != 0 || !negative) {
            return Ok(Number::small(value, FULL_PRECISION));
        }
        let text = text.strip_prefix(['-', '+']).unwrap_or(text);
        if text == "Inf" || text == "inf" {
            return Ok(Number(Repr::Infinite { negative }));
        }
        let (mantissa, tens, twos) = split_exponent(text)?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(NumberError::Syntax);
        }
        let digits = digits.trim_start_matches('0');
        if digits.is_empty() {
            return Ok(Number::exact(Float::new(negative, UBig::ZERO, 0), FULL_PRECISION));
        }
        let tens = tens.saturating_sub(fraction.len() as i64);
        let sizes = [tens.unsigned_abs(), twos.unsigned_abs(), digits.len() as u64];
        if sizes.iter().any(|size| *size > MAX_EXPONENT.unsigned_abs()) {
            return Err(NumberError::OutOfRange);
        }
        scaled(negative, digits, tens, twos)
    }
}

/// The mantissa, and the powers of ten and two that it is multiplied by.
fn split_exponent(text: &str) -> Result<(&str, i64, i64), NumberError> {
    let Some(at) = text.find(['e', 'E', 'p', 'P']) else { return Ok((text, 0, 0)) };
    let power = text[at + 1..].parse().map_err(|_| NumberError::Syntax)?;
    let decimal = text[at..].starts_with(['e', 'E']);
    Ok(if decimal { (&text[..at], power, 0) } else { (&text[..at], 0, power) })
}

fn scaled(negative: bool, digits: &str, tens: i64, twos: i64) -> Result<Number, NumberError> {
    let mantissa = digits.parse().map_err(|_| NumberError::Syntax)?;
    let float = Float::new(negative, mantissa, tens + twos);
    let power = tens.unsigned_abs() as usize;
    let fives = Float::new(false, UBig::from(5u8).pow(power), 0);
    let float = if tens < 0 { float.div(&fives, FULL_PRECISION) } else { float.mul(&fives) };
    let mut number = Number::rounded(float, FULL_PRECISION)?;
    if let Repr::Big(big) = &mut number.0
        && let Some(big) = Arc::get_mut(big)
        && twos == 0
        && digits.len().max(power) <= FAITHFUL_DIGITS
    {
        big.written = Some(Decimal::new(digits.into(), tens));
    }
    Ok(number)
}

impl FromStr for Number {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Number, NumberError> {
        Number::parse(text)
    }
}
