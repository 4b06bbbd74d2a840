//! Logarithms and powers that agree with OpenTofu's on x86-64 to the last bit.
//!
//! The system's are more accurate, but users see every digit, and `ceil(log(n, 2))` can turn a
//! last bit into another subnet size. So the order of operations here is part of the contract.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// The natural logarithm, by the method and coefficients of Sun's fdlibm.
pub(crate) fn ln(x: f64) -> f64 {
    const LN_2: [f64; 2] =
        [f64::from_bits(0x3FE6_2E42_FEE0_0000), f64::from_bits(0x3DEA_39EF_3579_3C76)];
    const ODD_TERMS: [u64; 4] = [
        0x3FE5_5555_5555_5593,
        0x3FD2_4924_9422_9359,
        0x3FC7_4664_96CB_03DE,
        0x3FC2_F112_DF3E_5244,
    ];
    const EVEN_TERMS: [u64; 3] =
        [0x3FD9_9999_9997_FA04, 0x3FCC_71C5_1D8E_78AF, 0x3FC3_9A09_D078_C69F];
    if !(x.is_finite() && x > 0.0) {
        return x.ln();
    }
    let Scaled { fraction, exponent } = Scaled::from(x);
    let (f, k) = if fraction <= FRAC_1_SQRT_2 {
        (2.0 * fraction - 1.0, exponent - 1)
    } else {
        (fraction - 1.0, exponent)
    };
    let (s, k) = (f / (2.0 + f), f64::from(k));
    let s2 = s * s;
    let s4 = s2 * s2;
    let series =
        |terms: &[u64]| terms.iter().rfold(0.0, |sum, &term| f64::from_bits(term) + s4 * sum);
    let remainder = s2 * series(&ODD_TERMS) + s4 * series(&EVEN_TERMS);
    let half_square = 0.5 * f * f;
    k * LN_2[0] - ((half_square - (s * (half_square + remainder) + k * LN_2[1])) - f)
}

/// Raises by repeated squaring, and uses `exp` and `ln` only for the fraction of the power.
pub(crate) fn pow(base: f64, power: f64) -> f64 {
    let is_exact_everywhere =
        !base.is_finite() || base == 0.0 || base.abs() == 1.0 || power.abs() >= i64::MAX as f64;
    if is_exact_everywhere || (base < 0.0 && power.fract() != 0.0) {
        return base.powf(power);
    }
    if power.abs() == 0.5 {
        return if power > 0.0 { base.sqrt() } else { 1.0 / base.sqrt() };
    }
    let whole = power.abs().trunc() + f64::from(power.abs().fract() > 0.5);
    let part = power.abs() - whole;
    let mut result =
        Scaled { fraction: if part == 0.0 { 1.0 } else { exp(part * ln(base)) }, exponent: 0 };
    let (mut square, mut bits) = (Scaled::from(base), whole as u64);
    while bits > 0 {
        if bits & 1 == 1 {
            result = result.times(square);
        }
        (square, bits) = (square.times(square), bits >> 1);
    }
    if power < 0.0 {
        result =
            Scaled { fraction: 1.0 / result.fraction, exponent: result.exponent.saturating_neg() };
    }
    libm::ldexp(result.fraction, result.exponent)
}

/// Shibata's method: a Taylor series at a sixteenth of the reduced argument, squared four times.
fn exp(x: f64) -> f64 {
    const LN_2: [f64; 2] = [0.693_147_180_559_663, 2.823_529_056_303_157_7e-13];
    let k = (x * LOG2_E).round_ties_even();
    let reduced = LN_2.iter().fold(x, |x, part| (-k).mul_add(*part, x)) / 16.0;
    let factorials = [40_320.0, 5_040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0];
    let less_one = reduced
        * factorials.iter().fold(0.0, |sum: f64, factorial| sum.mul_add(reduced, 1.0 / factorial));
    let less_one = (0..3).fold(less_one, |y, _| y * (y + 2.0));
    libm::ldexp(less_one.mul_add(less_one + 2.0, 1.0), k as i32)
}

/// `fraction * 2^exponent`, so that intermediate results do not overflow.
#[derive(Clone, Copy)]
struct Scaled {
    fraction: f64,
    exponent: i32,
}

impl Scaled {
    fn from(x: f64) -> Scaled {
        let (fraction, exponent) = libm::frexp(x);
        Scaled { fraction, exponent }
    }

    fn times(self, other: Scaled) -> Scaled {
        let product = Scaled::from(self.fraction * other.fraction);
        Scaled {
            exponent: self.exponent.saturating_add(other.exponent).saturating_add(product.exponent),
            ..product
        }
    }
}
