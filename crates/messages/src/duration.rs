//! Durations as people write and read them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::limits::LONGEST;

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a duration from 1ms to 10 years: write seconds (30) or a unit (500ms, 5m, 2h)"
)]
pub struct DurationError(String);

/// Reads `30`, `0.5`, `500ms` or `1h30m`, and allows zero.
pub fn parse_or_zero(text: &str) -> Result<Duration, DurationError> {
    let duration = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // To humantime `5M` is five months, which nobody who types it means.
        Err(_) if text.contains('M') => None,
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.filter(|duration| *duration <= LONGEST).ok_or_else(|| DurationError(text.into()))
}

/// Reads a duration of at least a millisecond.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    match parse_or_zero(text)? {
        duration if duration.as_millis() == 0 => Err(DurationError(text.into())),
        duration => Ok(duration),
    }
}

/// Reads a duration, or `none`.
pub fn parse_limit(text: &str) -> Result<Option<Duration>, DurationError> {
    if text.eq_ignore_ascii_case("none") { Ok(None) } else { parse(text).map(Some) }
}

/// Reads a time in UTC, or a duration before now. Returns a Unix time in milliseconds.
pub fn moment(text: &str) -> Result<u64, &'static str> {
    let ago = || SystemTime::now().checked_sub(parse_or_zero(text).ok()?);
    let parse_padded = |rest: &str| {
        humantime::parse_rfc3339_weak(&format!("{}{rest}", text.trim_end_matches('Z'))).ok()
    };
    // The seconds, or the whole time of day, may be left out.
    let time = ["", ":00", " 00:00:00"].into_iter().find_map(parse_padded).or_else(ago);
    let time =
        time.ok_or("write how long ago (2h), or a time in UTC (2026-01-31, or 2026-01-31T12:00)")?;
    Ok(time.duration_since(UNIX_EPOCH).map_or(0, millis))
}

/// The Unix time in milliseconds.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, millis)
}

pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// For example `1m 30s`.
pub fn show(millis: u64) -> String {
    humantime::format_duration(Duration::from_millis(millis)).to_string()
}

/// A Unix time as `2026-01-31T12:00:00Z`.
pub fn show_time(unix_millis: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(unix_millis)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_number_is_seconds() {
        let cases = [("30", 30_000), ("0.5", 500), ("250ms", 250), ("1h30m", 5_400_000)];
        for (text, expected) in cases {
            assert_eq!(millis(parse(text).unwrap()), expected);
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "0", "-1", "nan", "inf", "1e30", "5 parsecs", "5M", "11years"] {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
