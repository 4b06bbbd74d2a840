//! Functions on dates and times.

use std::time::SystemTime;

use purlin_value::{Type, Value};

use super::string;
use crate::call::Call;
use crate::time::{Dialect, LayoutError, Timestamp, parse_duration};
use crate::{CallError, Function};

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "formatdate",
            "Writes a timestamp in a layout such as YYYY-MM-DD hh:mm.",
            [string("format"), string("time")],
            Type::String,
            format_date,
        ),
        Function::new(
            "plantimestamp",
            "Returns the time at which the plan was made, in UTC.",
            [],
            Type::String,
            |call| call.context.plan_timestamp().map_or(Ok(Value::unknown(Type::String)), in_utc),
        )
        .nullable(),
        Function::new(
            "timeadd",
            "Adds a duration, such as 1h30m or -10s, to a timestamp.",
            [string("timestamp"), string("duration")],
            Type::String,
            time_add,
        )
        .nullable(),
        Function::new(
            "timecmp",
            "Returns -1, 0 or 1 as the first timestamp is before, at or after the second.",
            [string("timestamp_a"), string("timestamp_b")],
            Type::Number,
            |call| {
                let instant =
                    |index| timestamp(call, index, Dialect::Lenient).map(|time| time.since_epoch());
                Ok(Value::int(instant(0)?.cmp(&instant(1)?) as i64))
            },
        ),
        Function::new("timestamp", "Returns the current time, in UTC.", [], Type::String, |call| {
            in_utc(
                call.context
                    .host()
                    .now()
                    .map_err(|error| CallError::new(format!("cannot read the clock: {error}")))?,
            )
        })
        .impure(),
    ]
}

fn timestamp(call: &Call, index: usize, dialect: Dialect) -> Result<Timestamp, CallError> {
    Timestamp::parse(call.str(index), dialect).ok_or_else(|| {
        call.reject(index, "must be an RFC 3339 timestamp, such as 2030-01-31T23:59:00Z")
    })
}

fn in_utc(time: SystemTime) -> Result<Value, CallError> {
    let time = Timestamp::in_utc(time)
        .ok_or_else(|| CallError::new("the clock is set beyond the year 9999"))?;
    Ok(time.to_string().into())
}

fn format_date(call: &Call) -> Result<Value, CallError> {
    timestamp(call, 1, Dialect::Strict)?.format(call.str(0)).map(Value::from).map_err(|error| {
        match error {
            LayoutError::UnknownField(field) => {
                CallError::at(0, "has letters that are no field; put literal text in single quotes")
                    .detail(field)
            }
            LayoutError::OpenQuote => call.reject(0, "has a quote that is never closed"),
        }
    })
}

fn time_add(call: &Call) -> Result<Value, CallError> {
    let start = timestamp(call, 0, Dialect::Strict)?;
    let duration = parse_duration(call.str(1)).ok_or_else(|| {
        call.reject(
            1,
            "must be a duration in h, m, s, ms, us or ns, such as 1h30m, of at most 292 years",
        )
    })?;
    Ok(start.plus(duration).to_string().into())
}
