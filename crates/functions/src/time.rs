//! Timestamps and durations in the text forms that the functions accept.

use std::fmt;
use std::time::SystemTime;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// How far a timestamp may stray from RFC 3339. Each dialect includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Dialect {
    Strict,
    /// One-digit hours, a decimal comma, and offsets up to 24:60.
    Lenient,
    /// One-digit fields, a lower-case `t`, a space and no offset, or a date alone.
    Yaml,
}

/// A wall-clock time with its offset from UTC. Displays as RFC 3339, without fractions of a second.
pub(crate) struct Timestamp {
    local: DateTime,
    offset_minutes: i16,
    /// Years to add to those of `local`, which cannot pass 9999.
    extra_years: i16,
}

impl Timestamp {
    pub(crate) fn parse(text: &str, dialect: Dialect) -> Option<Timestamp> {
        let mut text = Fields { rest: text, dialect };
        let date = text.date()?;
        let is_yaml = dialect == Dialect::Yaml;
        let (time, offset_minutes) = if text.eat('T') || (is_yaml && text.eat('t')) {
            (text.time()?, text.offset()?)
        } else if is_yaml && text.eat(' ') {
            text.rest = text.rest.trim_start_matches(' ');
            (text.time()?, 0)
        } else {
            is_yaml.then_some((Time::midnight(), 0))?
        };
        text.rest.is_empty().then(|| Timestamp {
            local: date.to_datetime(time),
            offset_minutes,
            extra_years: 0,
        })
    }

    pub(crate) fn in_utc(time: SystemTime) -> Option<Timestamp> {
        let local = Offset::UTC.to_datetime(time.try_into().ok()?);
        Some(Timestamp { local, offset_minutes: 0, extra_years: 0 })
    }

    pub(crate) fn since_epoch(&self) -> SignedDuration {
        self.local.duration_since(DateTime::ZERO)
            - SignedDuration::from_mins(self.offset_minutes.into())
    }

    pub(crate) fn plus(&self, nanoseconds: i64) -> Timestamp {
        // The calendar repeats every 400 years, and no duration is that long.
        let local = self
            .local
            .with()
            .year(self.local.year() - 400)
            .build()
            .expect("the year is at least -400");
        let local = local.saturating_add(SignedDuration::from_nanos(nanoseconds));
        Timestamp {
            local,
            offset_minutes: self.offset_minutes,
            extra_years: self.extra_years + 400,
        }
    }

    /// Writes the time as `formatdate` does: runs of a letter are fields, and `'` quotes text.
    pub(crate) fn format(&self, mut layout: &str) -> Result<String, LayoutError> {
        let mut out = String::new();
        while let Some(first) = layout.chars().next() {
            if first.is_ascii_alphabetic() {
                let (field, rest) =
                    layout.split_at(layout.len() - layout.trim_start_matches(first).len());
                out += &self
                    .field(field)
                    .ok_or_else(|| LayoutError::UnknownField(field.to_owned()))?;
                layout = rest;
            } else if first == '\'' {
                layout = unquote(&layout[1..], &mut out).ok_or(LayoutError::OpenQuote)?;
            } else {
                out.push(first);
                layout = &layout[first.len_utf8()..];
            }
        }
        Ok(out)
    }

    fn field(&self, field: &str) -> Option<String> {
        let time = self.local;
        let month = MONTHS[time.month() as usize - 1];
        let weekday = WEEKDAYS[time.weekday().to_monday_zero_offset() as usize];
        let number = |value: i16| format!("{value:0width$}", width = field.len());
        Some(match field {
            "YYYY" => number(self.year()),
            "YY" => number(self.year() % 100),
            "MMMM" => month.into(),
            "MMM" => month[..3].into(),
            "M" | "MM" => number(time.month().into()),
            "D" | "DD" => number(time.day().into()),
            "EEEE" => weekday.into(),
            "EEE" => weekday[..3].into(),
            "h" | "hh" => number(time.hour().into()),
            "H" | "HH" => number(((time.hour() + 11) % 12 + 1).into()),
            "AA" => if time.hour() < 12 { "AM" } else { "PM" }.into(),
            "aa" => if time.hour() < 12 { "am" } else { "pm" }.into(),
            "m" | "mm" => number(time.minute().into()),
            "s" | "ss" => number(time.second().into()),
            "Z" if self.offset_minutes == 0 => "Z".into(),
            "ZZZ" if self.offset_minutes == 0 => "UTC".into(),
            "ZZZ" | "ZZZZ" => self.offset(""),
            "Z" | "ZZZZZ" => self.offset(":"),
            _ => return None,
        })
    }

    fn year(&self) -> i16 {
        self.local.year() + self.extra_years
    }

    fn offset(&self, separator: &str) -> String {
        let sign = if self.offset_minutes < 0 { '-' } else { '+' };
        let minutes = self.offset_minutes.abs();
        format!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.year() < 0 { "-" } else { "" };
        let rest = self.format("MM-DD'T'hh:mm:ssZ").map_err(|_| fmt::Error)?;
        write!(f, "{sign}{:04}-{rest}", self.year().abs())
    }
}

pub(crate) enum LayoutError {
    UnknownField(String),
    OpenQuote,
}

/// Copies what follows an opening `'` up to the closing one, and returns the rest.
fn unquote<'a>(mut text: &'a str, out: &mut String) -> Option<&'a str> {
    if let Some(rest) = text.strip_prefix('\'') {
        out.push('\'');
        return Some(rest);
    }
    loop {
        let (quoted, rest) = text.split_once('\'')?;
        out.push_str(quoted);
        let Some(rest) = rest.strip_prefix('\'') else { return Some(rest) };
        out.push('\'');
        // OpenTofu lets a doubled quote at the very end also close the text.
        if rest.is_empty() {
            return Some(rest);
        }
        text = rest;
    }
}

struct Fields<'a> {
    rest: &'a str,
    dialect: Dialect,
}

impl Fields<'_> {
    fn date(&mut self) -> Option<Date> {
        let year = self.number(4, 4)?;
        let month = self.field_after('-')?;
        Date::new(year, month, self.field_after('-')?).ok()
    }

    fn time(&mut self) -> Option<Time> {
        let is_strict = self.dialect == Dialect::Strict;
        let hour = self.number(if is_strict { 2 } else { 1 }, 2)? as i8;
        let (minute, second) = (self.field_after(':')?, self.field_after(':')?);
        let mut nanoseconds = 0;
        if self.eat('.') || (!is_strict && self.eat(',')) {
            let (digits, rest) = split_digits(self.rest);
            nanoseconds = (!digits.is_empty()).then(|| format!("{digits:0<9.9}"))?.parse().ok()?;
            self.rest = rest;
        }
        Time::new(hour, minute, second, nanoseconds).ok()
    }

    fn offset(&mut self) -> Option<i16> {
        if self.eat('Z') {
            return Some(0);
        }
        let sign = if self.eat('-') { -1 } else { self.eat('+').then_some(1)? };
        let hours = self.number(2, 2)?;
        let minutes = self.eat(':').then(|| self.number(2, 2))??;
        let slack = i16::from(self.dialect > Dialect::Strict);
        (hours < 24 + slack && minutes < 60 + slack).then_some(sign * (hours * 60 + minutes))
    }

    fn field_after(&mut self, separator: char) -> Option<i8> {
        let min_digits = if self.dialect == Dialect::Yaml { 1 } else { 2 };
        self.eat(separator).then(|| self.number(min_digits, 2))?.map(|number| number as i8)
    }

    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<i16> {
        let (digits, rest) = split_digits(self.rest);
        self.rest = rest;
        (min_digits..=max_digits).contains(&digits.len()).then(|| digits.parse().ok())?
    }

    fn eat(&mut self, expected: char) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }
}

/// Parses a duration such as `-1h30.5m` to nanoseconds.
pub(crate) fn parse_duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total: i128 = 0;
    loop {
        let (nanoseconds, after) = duration_term(rest)?;
        total = total.checked_add(nanoseconds)?;
        rest = after;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
    }
}

fn duration_term(text: &str) -> Option<(i128, &str)> {
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let (unit, rest) =
        rest.split_at(rest.find(|c: char| c == '.' || c.is_ascii_digit()).unwrap_or(rest.len()));
    let unit: i64 = match unit {
        _ if whole.is_empty() && fraction.is_empty() => return None,
        "ns" => 1,
        "us" | "\u{B5}s" | "\u{3BC}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    };
    let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    // In floating point, so that it rounds as Go's does.
    let fraction = &fraction[..fraction.len().min(18)];
    let part =
        fraction.parse().unwrap_or(0.0) * (unit as f64 / 10_u64.pow(fraction.len() as u32) as f64);
    Some((i128::from(whole) * i128::from(unit) + part as i128, rest))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
