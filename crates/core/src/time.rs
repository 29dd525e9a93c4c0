//! Instants and durations in whole milliseconds. Arithmetic saturates, so no input can overflow it.

use std::{fmt, ops, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;

use crate::text::clip;

/// How far another clock may run ahead before its dates are disbelieved. AWS allows signatures as much.
pub const CLOCK_SKEW: Span = Span::minutes(5);

/// An instant, written as RFC 3339 in UTC.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(i64);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an RFC 3339 time such as 2026-06-09T17:12:43Z")]
pub struct TimeError(String);

impl Time {
    /// The start of the year 9999: later instants have no RFC 3339 form in every zone.
    const LAST: i64 = 253_370_764_800_000;

    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, Self::LAST))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// The time from `earlier` until this instant; zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Span {
        Span((self.0 - earlier.0).max(0))
    }

    /// Without its fraction of a second, as EC2 and Kubernetes write dates.
    pub fn whole_seconds(self) -> Self {
        Self(self.0 / 1000 * 1000)
    }

    /// Is this later than any clock could honestly say at `now`?
    pub fn is_future(self, now: Self) -> bool {
        self > now + CLOCK_SKEW
    }
}

impl ops::Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self::from_millis(self.0.saturating_add(span.0))
    }
}

impl ops::Sub<Span> for Time {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self::from_millis(self.0.saturating_sub(span.0))
    }
}

impl FromStr for Time {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        let parsed: jiff::Timestamp = text.parse().map_err(|_| TimeError(clip(text, 64)))?;
        Ok(Self::from_millis(parsed.as_millisecond()))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let timestamp = jiff::Timestamp::from_millisecond(self.0).map_err(|_| fmt::Error)?;
        let decimals = if self.0 % 1000 == 0 { 0 } else { 3 };
        write!(f, "{timestamp:.decimals$}")
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(TimeVisitor)
    }
}

/// Parses in place. A record holds about ten times, and a query reads a thousand records.
struct TimeVisitor;

impl de::Visitor<'_> for TimeVisitor {
    type Value = Time;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an RFC 3339 time")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
        text.parse().map_err(E::custom)
    }
}

/// A length of time that is never negative, written as in Go (`90s`, `1h30m`) or with `d` for days.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(i64);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration such as 90s, 1h30m or 7d")]
pub struct SpanError(String);

const UNITS: [(&str, i64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const NANOS_PER_MILLI: i128 = 1_000_000;

impl Span {
    pub const ZERO: Self = Self(0);
    pub const MILLISECOND: Self = Self(1);

    pub const fn seconds(count: u32) -> Self {
        Self(count as i64 * 1000)
    }

    pub const fn minutes(count: u32) -> Self {
        Self(count as i64 * 60_000)
    }

    pub const fn hours(count: u32) -> Self {
        Self(count as i64 * 3_600_000)
    }

    pub(crate) fn from_millis(millis: i64) -> Self {
        Self(millis.max(0))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// How many whole seconds it has.
    pub fn in_seconds(self) -> u32 {
        (self.0 / 1000).try_into().unwrap_or(u32::MAX)
    }

    /// Without its fraction of a second.
    pub fn whole_seconds(self) -> Self {
        self / 1000 * 1000
    }
}

impl ops::Mul<u32> for Span {
    type Output = Self;

    fn mul(self, factor: u32) -> Self {
        Self(self.0.saturating_mul(factor.into()))
    }
}

impl ops::Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::Sub for Span {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).max(0))
    }
}

impl ops::Div<u32> for Span {
    type Output = Self;

    fn div(self, parts: u32) -> Self {
        Self(self.0 / i64::from(parts.max(1)))
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_millis(span.0.unsigned_abs())
    }
}

impl FromStr for Span {
    type Err = SpanError;

    fn from_str(text: &str) -> Result<Self, SpanError> {
        parse_nanos(text.trim())
            .and_then(|nanos| i64::try_from(nanos / NANOS_PER_MILLI).ok())
            .map(Self)
            .ok_or_else(|| SpanError(clip(text, 64)))
    }
}

/// Settings are released in Go's syntax with days added. jiff and humantime each read another: both
/// refuse `.5s`, and both accept `1 m`, which the template does not.
fn parse_nanos(text: &str) -> Option<i128> {
    if text == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut total: i128 = 0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let scale = 10_i128.checked_pow(fraction.len().try_into().ok()?)?;
        total = total.checked_add(digits.checked_mul(nanos_in(unit)?)? / scale)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

fn nanos_in(unit: &str) -> Option<i128> {
    match unit {
        "ns" => Some(1),
        "us" | "µs" | "μs" => Some(1000),
        _ => UNITS.iter().find(|(name, _)| *name == unit).map(|&(_, millis)| i128::from(millis) * NANOS_PER_MILLI),
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (unit, millis) in UNITS {
            if rest >= millis {
                write!(f, "{}{unit}", rest / millis)?;
                rest %= millis;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_in_go_with_days() {
        for (text, written) in [
            ("90s", "1m30s"),
            ("1h30m", "1h30m"),
            ("1.5h", "1h30m"),
            (".5s", "500ms"),
            ("168h", "7d"),
            ("1d12h", "1d12h"),
            ("2000us", "2ms"),
            ("0", "0s"),
        ] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), written);
        }
    }

    #[test]
    fn anything_else_is_not_a_duration() {
        for text in ["", "60", "m", "-1m", "1m30", "1 m", "1M", "1w", "1.2.3s", ".s", "99999999999999999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn times_are_written_in_utc_with_milliseconds_only_where_there_are_any() {
        let written = |text: &str| text.parse::<Time>().unwrap().to_string();
        assert_eq!(written("2026-06-09T19:12:43+02:00"), "2026-06-09T17:12:43Z");
        assert_eq!(written("2026-06-09T17:12:43.1Z"), "2026-06-09T17:12:43.100Z");
    }

    #[test]
    fn arithmetic_stays_within_what_can_be_written() {
        let ages: Span = "99999999999d".parse().unwrap();
        assert_eq!((Time::from_millis(0) + ages * 9).to_string(), "9999-01-01T00:00:00Z");
        assert_eq!((Time::from_millis(5) - ages).to_string(), "1970-01-01T00:00:00Z");
    }
}
