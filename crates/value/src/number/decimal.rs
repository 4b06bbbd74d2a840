//! Numbers to text, digit for digit as Go's `math/big` writes them.

use std::fmt::Write;

use dashu_int::UBig;

use super::float::Float;

/// How to write a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `%e`: the precision counts digits after the point.
    Scientific,
    /// `%f`: the precision counts digits after the point.
    Fixed,
    /// `%g`: scientific for large and small exponents. The precision counts all digits.
    General,
}

/// `0.digits * 10^point`, with no zero at either end of the digits. Zero has none.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Decimal {
    digits: Vec<u8>,
    point: i64,
}

impl Decimal {
    /// `digits * 10^exponent`, from ASCII digits with no leading zero.
    pub(super) fn new(digits: Vec<u8>, exponent: i64) -> Decimal {
        let mut decimal = Decimal { point: digits.len() as i64 + exponent, digits };
        decimal.truncate(usize::MAX);
        decimal
    }

    pub(super) fn exact(float: &Float) -> Decimal {
        Decimal::expand(&float.mantissa, float.exponent)
    }

    /// The fewest digits that lie closer to `float` than to its neighbours at that precision.
    pub(super) fn shortest(float: &Float, precision: u32) -> Decimal {
        let mut decimal = Decimal::exact(float);
        if float.is_zero() {
            return decimal;
        }
        // With one bit more than the precision, the points halfway to each neighbour are one away.
        let shift = i64::from(precision) + 1 - float.bits();
        let (mantissa, exponent) = (&float.mantissa << shift as usize, float.exponent - shift);
        let low = Decimal::expand(&(&mantissa - 1u8), exponent);
        let high = Decimal::expand(&(&mantissa + 1u8), exponent);
        let halfway_rounds_here = shift > 1;
        for length in 1..=decimal.digits.len() {
            let [below, digit, above] = [&low, &decimal, &high].map(|d| d.digit(length as i64 - 1));
            let can_cut = below != digit || halfway_rounds_here && length == low.digits.len();
            let can_raise = digit != above
                && (halfway_rounds_here || digit + 1 < above || length < high.digits.len());
            match (can_cut, can_raise) {
                (true, true) => decimal.round(length as i64),
                (true, false) => decimal.truncate(length),
                (false, true) => decimal.round_up(length),
                (false, false) => continue,
            }
            break;
        }
        decimal
    }

    fn expand(mantissa: &UBig, exponent: i64) -> Decimal {
        let power = exponent.unsigned_abs() as usize;
        let whole =
            if exponent < 0 { mantissa * UBig::from(5u8).pow(power) } else { mantissa << power };
        Decimal::new(whole.to_string().into_bytes(), exponent.min(0))
    }

    pub(super) fn format(
        mut self,
        negative: bool,
        notation: Notation,
        precision: Option<usize>,
    ) -> String {
        let precision = precision.map(|digits| digits.min(i32::MAX as usize) as i64);
        if let Some(precision) = precision {
            self.round(match notation {
                Notation::Scientific => precision + 1,
                Notation::Fixed => self.point + precision,
                Notation::General => precision.max(1),
            });
        }
        let length = self.digits.len() as i64;
        let (scientific, places) = match notation {
            Notation::Scientific => (true, precision),
            Notation::Fixed => (false, precision),
            Notation::General => {
                (!(-4..precision.unwrap_or(6).max(1)).contains(&(self.point - 1)), None)
            }
        };
        let mut out = String::from(if negative { "-" } else { "" });
        if scientific {
            self.write_digits(1, places.unwrap_or(length - 1), &mut out);
            _ = write!(out, "e{:+03}", if length == 0 { 0 } else { self.point - 1 });
        } else {
            self.write_digits(self.point, places.unwrap_or(length - self.point), &mut out);
        }
        out
    }

    /// Writes the digits with a point after the first `point` of them, and `places` more.
    fn write_digits(&self, point: i64, places: i64, out: &mut String) {
        let digit = |index| char::from(self.digit(index));
        out.extend((point.min(1) - 1..point).map(digit));
        if places > 0 {
            out.push('.');
            out.extend((point..point + places).map(digit));
        }
    }

    fn digit(&self, index: i64) -> u8 {
        usize::try_from(index).ok().and_then(|index| self.digits.get(index)).map_or(b'0', |d| *d)
    }

    /// Rounds to `length` digits, half to even.
    fn round(&mut self, length: i64) {
        let Ok(kept) = usize::try_from(length) else { return };
        let tie = self.digit(length) == b'5' && kept + 1 == self.digits.len();
        let up = if tie { self.digit(length - 1) % 2 == 1 } else { self.digit(length) >= b'5' };
        if up { self.round_up(kept) } else { self.truncate(kept) }
    }

    fn round_up(&mut self, length: usize) {
        if length >= self.digits.len() {
            return;
        }
        self.digits.truncate(length);
        while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
        match self.digits.last_mut() {
            Some(last) => *last += 1,
            None => *self = Decimal { digits: vec![b'1'], point: self.point + 1 },
        }
    }

    fn truncate(&mut self, length: usize) {
        self.digits.truncate(length);
        while self.digits.pop_if(|digit| *digit == b'0').is_some() {}
        if self.digits.is_empty() {
            self.point = 0;
        }
    }
}
