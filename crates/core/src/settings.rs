//! The settings, each an environment variable and a template parameter.

use std::collections::BTreeMap;

use crate::{Span, text::clip, time::SpanError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    pub reconcile_interval: Span,
    /// `None` turns the cache off.
    pub subnet_refresh_interval: Option<Span>,
    /// `None` turns the cache off.
    pub security_group_refresh_interval: Option<Span>,
    pub read_lag: Span,
    pub absence_grace: Span,
    pub leaving_grace: Span,
    pub tombstone_ttl: Span,
    pub zonal_shift: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct SettingError {
    name: &'static str,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(transparent)]
    Malformed(#[from] SpanError),
    #[error("{value} is below the minimum, {minimum}")]
    TooShort { value: Span, minimum: Span },
    #[error("{0:?} is neither true nor false")]
    NotBoolean(String),
}

const MINUTE: Span = Span::minutes(1);

impl Default for Settings {
    fn default() -> Self {
        Self {
            reconcile_interval: MINUTE,
            subnet_refresh_interval: Some(MINUTE),
            security_group_refresh_interval: Some(MINUTE),
            read_lag: MINUTE,
            absence_grace: Span::minutes(5),
            leaving_grace: Span::minutes(15),
            tombstone_ttl: Span::hours(7 * 24),
            zonal_shift: true,
        }
    }
}

impl Settings {
    /// Reads each setting by name. One that `lookup` lacks takes its default.
    pub fn read(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, SettingError> {
        let mut settings = Self::default();
        for (name, field) in settings.fields() {
            if let Some(text) = lookup(name) {
                field.set(text.trim()).map_err(|problem| SettingError { name, problem })?;
            }
        }
        Ok(settings)
    }

    /// Like [`Settings::read`], except that one which cannot be read takes its default too.
    pub(crate) fn read_leniently(texts: &BTreeMap<String, String>) -> Self {
        let mut settings = Self::default();
        for (name, field) in settings.fields() {
            let _: Option<Result<(), Problem>> = texts.get(name).map(|text| field.set(text.trim()));
        }
        settings
    }

    /// Each setting by name, written so that [`Settings::read`] reads it back.
    pub fn describe(mut self) -> BTreeMap<String, String> {
        self.fields().into_iter().map(|(name, field)| (name.to_owned(), field.text())).collect()
    }

    /// What is unsafe about these settings outside a test.
    pub fn warnings(&self) -> Vec<String> {
        let risks = [
            ("ABSENCE_GRACE", self.absence_grace, "one wrong reply from EC2 can make a live instance not_found"),
            ("LEAVING_GRACE", self.leaving_grace, "a stale listing can count a terminating instance as capacity"),
            ("READ_LAG", self.read_lag, "a stale listing can undo an event"),
        ];
        let zero = risks.into_iter().filter(|(_, span, _)| *span == Span::ZERO);
        zero.map(|(name, _, risk)| format!("{name} is 0s, so {risk}; use that in tests only")).collect()
    }

    fn fields(&mut self) -> [(&'static str, Field<'_>); 8] {
        [
            ("RECONCILE_INTERVAL", Field::AtLeast(MINUTE, &mut self.reconcile_interval)),
            ("SUBNET_REFRESH_INTERVAL", Field::IntervalOrOff(&mut self.subnet_refresh_interval)),
            ("SECURITY_GROUP_REFRESH_INTERVAL", Field::IntervalOrOff(&mut self.security_group_refresh_interval)),
            ("READ_LAG", Field::AtLeast(Span::ZERO, &mut self.read_lag)),
            ("ABSENCE_GRACE", Field::AtLeast(Span::ZERO, &mut self.absence_grace)),
            ("LEAVING_GRACE", Field::AtLeast(Span::ZERO, &mut self.leaving_grace)),
            ("TOMBSTONE_TTL", Field::AtLeast(Span::hours(1), &mut self.tombstone_ttl)),
            ("ZONAL_SHIFT", Field::Boolean(&mut self.zonal_shift)),
        ]
    }
}

enum Field<'a> {
    AtLeast(Span, &'a mut Span),
    IntervalOrOff(&'a mut Option<Span>),
    Boolean(&'a mut bool),
}

impl Field<'_> {
    fn set(self, text: &str) -> Result<(), Problem> {
        let at_least = |minimum| match text.parse()? {
            value if value < minimum => Err(Problem::TooShort { value, minimum }),
            value => Ok(value),
        };
        match self {
            Self::AtLeast(minimum, field) => *field = at_least(minimum)?,
            Self::IntervalOrOff(field) if text.eq_ignore_ascii_case("off") => *field = None,
            Self::IntervalOrOff(field) => *field = Some(at_least(MINUTE)?),
            Self::Boolean(field) => {
                *field = text.to_ascii_lowercase().parse().map_err(|_| Problem::NotBoolean(clip(text, 64)))?;
            }
        }
        Ok(())
    }

    fn text(self) -> String {
        match self {
            Self::AtLeast(_, span) | Self::IntervalOrOff(Some(span)) => span.to_string(),
            Self::IntervalOrOff(None) => "off".to_owned(),
            Self::Boolean(flag) => flag.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, value: &str) -> Result<Settings, String> {
        Settings::read(|asked| (asked == name).then(|| value.to_owned())).map_err(|error| error.to_string())
    }

    #[test]
    fn a_bad_value_names_its_setting() {
        for (name, value, problem) in [
            ("RECONCILE_INTERVAL", "59s", "59s is below the minimum, 1m"),
            ("RECONCILE_INTERVAL", "off", r#""off" is not a duration such as 90s, 1h30m or 7d"#),
            ("SUBNET_REFRESH_INTERVAL", "0s", "0s is below the minimum, 1m"),
            ("TOMBSTONE_TTL", "30m", "30m is below the minimum, 1h"),
            ("ZONAL_SHIFT", "no", r#""no" is neither true nor false"#),
        ] {
            assert_eq!(read(name, value), Err(format!("{name}: {problem}")));
        }
    }

    #[test]
    fn described_settings_read_back() {
        let settings = read("SECURITY_GROUP_REFRESH_INTERVAL", "off").unwrap();
        assert_eq!(settings, Settings { security_group_refresh_interval: None, ..Settings::default() });
        let described = settings.describe();
        assert_eq!(Settings::read(|name| described.get(name).cloned()).unwrap(), settings);
    }
}
