//! Durations as Go writes them: `90s`, `1m30s`, `1.5h`.

use std::time::Duration;

const UNITS: [(&str, f64); 7] = [
    ("ns", 1e-9),
    ("us", 1e-6),
    ("µs", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
];

pub(super) fn parse(text: &str) -> Result<Duration, &'static str> {
    seconds(text)
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a duration with a unit, such as 30s or 5m")
}

fn seconds(mut text: &str) -> Option<f64> {
    if text == "0" {
        return Some(0.0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0.0;
    loop {
        let (amount, rest) = text.split_at(text.find(|c| !is_numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        total += amount.parse::<f64>().ok()? * UNITS.iter().find(|(name, _)| *name == unit)?.1;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_go_durations() {
        for (text, millis) in
            [("0", 0), ("0s", 0), ("250ms", 250), ("1m30s", 90_000), ("1.5h", 5_400_000)]
        {
            assert_eq!(
                super::parse(text).map(|duration| duration.as_millis()),
                Ok(millis),
                "{text}"
            );
        }
        for text in ["", "5", "s", "5x", "1.2.3s", "99999999999999999999999h"] {
            assert!(super::parse(text).is_err(), "{text}");
        }
    }
}
