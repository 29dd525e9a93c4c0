//! The stored format. Every item has a key, a format version and a body, usually JSON.

use std::{collections::HashMap, fmt::Display};

use aws_sdk_dynamodb::types::AttributeValue;
use rollcall_core::{
    InstanceId, Span, Time,
    entry::{Entry, Stored},
    text::clip,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    TableError,
    key::{Key, standing},
    schema::{BODY, EXPIRES, FORMAT, HISTORY, PARTITION, SORT, STANDING, VERSION},
};

/// Raise it with any change that an older release would misread. One that only adds fields which decide
/// no `exists` need not: an older release ignores them.
pub(crate) const CURRENT_FORMAT: u32 = 1;

/// How long the feed keeps a change: longer than a cursor lives, for readers that are working through a backlog.
pub(crate) const RETENTION: Span = Span::hours(6);

pub(crate) type Attributes = HashMap<String, AttributeValue>;

pub(crate) fn number(value: impl Display) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

pub(crate) fn json(value: &impl Serialize) -> AttributeValue {
    AttributeValue::S(serde_json::to_string(value).expect("stored types have only string keys"))
}

#[derive(Debug, Clone)]
pub(crate) struct Item(pub Attributes);

/// What must be in the table for a write to succeed.
pub(crate) enum Expect {
    Nothing,
    /// An item with this version attribute, whatever it holds, or with none.
    Version(Option<AttributeValue>),
    /// No item of a later format.
    OwnFormat,
    Anything,
}

impl Expect {
    /// The item is still as it was read.
    pub fn unchanged(read: Option<&Item>) -> Self {
        read.map_or(Self::Nothing, |item| Self::Version(item.0.get(VERSION).cloned()))
    }

    /// The condition, and the names and values in it.
    pub fn into_parts(self) -> (Option<String>, Option<HashMap<String, String>>, Option<Attributes>) {
        let (condition, name, value) = match self {
            Self::Anything => return (None, None, None),
            Self::Nothing => ("attribute_not_exists(#it)", PARTITION, None),
            Self::Version(None) => ("attribute_not_exists(#it)", VERSION, None),
            Self::Version(version) => ("#it = :it", VERSION, version),
            Self::OwnFormat => ("NOT #it > :it", FORMAT, Some(number(CURRENT_FORMAT))),
        };
        let names = [("#it".to_owned(), name.to_owned())].into();
        (Some(condition.to_owned()), Some(names), value.map(|value| [(":it".to_owned(), value)].into()))
    }
}

impl Item {
    pub fn new(key: Key, body: &impl Serialize) -> Self {
        Self::with_raw_body(key, json(body))
    }

    pub fn with_raw_body(key: Key, body: AttributeValue) -> Self {
        Self(key.into_attributes()).with(FORMAT, number(CURRENT_FORMAT)).with(BODY, body)
    }

    pub fn instance(id: &InstanceId, Stored { entry, history }: &Stored) -> Self {
        Self::new(Key::instance(id), entry)
            .with(VERSION, number(entry.version))
            .with(STANDING, AttributeValue::S(standing(id, &entry.record)))
            .with(HISTORY, json(history))
            .expiring_with(entry)
    }

    pub fn with(mut self, name: &str, value: AttributeValue) -> Self {
        self.0.insert(name.to_owned(), value);
        self
    }

    /// With the version after that of the item which it replaces.
    pub fn succeeding(self, earlier: Option<&Self>) -> Self {
        let version = earlier.and_then(|item| item.number::<u32>(VERSION).ok()).map_or(0, u64::from);
        self.with(VERSION, number(version + 1))
    }

    pub fn expiring(self, at: Time) -> Self {
        self.with(EXPIRES, number(at.millis() / 1000 + 1))
    }

    /// Reads honour an entry's exact expiry. The item itself must outlast any change that names it.
    pub fn expiring_with(self, entry: &Entry) -> Self {
        match entry.expires_at {
            Some(expiry) => self.expiring(expiry.max(entry.written_at + RETENTION)),
            None => self,
        }
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(|value| value.as_s().ok()).map_or("", String::as_str)
    }

    pub fn key(&self) -> Key {
        Key::new(self.text(PARTITION), self.text(SORT))
    }

    pub fn number<N: std::str::FromStr>(&self, name: &str) -> Result<N, TableError> {
        let digits = self.0.get(name).and_then(|value| value.as_n().ok());
        digits.and_then(|digits| digits.parse().ok()).ok_or_else(|| self.unreadable(format!("no {name} number")))
    }

    pub fn body<T: DeserializeOwned>(&self) -> Result<T, TableError> {
        self.decode(BODY)
    }

    /// The body, or `None` if it is corrupt and may be written afresh. A later format is still an error.
    pub fn body_unless_corrupt<T: DeserializeOwned>(&self) -> Result<Option<T>, TableError> {
        match self.body() {
            Err(error) if error.is_corruption() => Ok(None),
            read => read.map(Some),
        }
    }

    pub fn bytes(&self) -> Result<&[u8], TableError> {
        self.check_format()?;
        let blob = self.0.get(BODY).and_then(|value| value.as_b().ok());
        blob.map(AsRef::as_ref).ok_or_else(|| self.unreadable("no binary body"))
    }

    /// The instance that the end of the sort key names. An item with none is not Rollcall's.
    pub fn id(&self) -> Option<InstanceId> {
        self.text(SORT).rsplit('/').next()?.parse().ok()
    }

    pub fn entry(&self) -> Result<Entry, TableError> {
        self.body().map(Entry::without_future_dates)
    }

    /// A history decides nothing, so a corrupt one is only lost.
    pub fn stored(&self) -> Result<Stored, TableError> {
        Ok(Stored { entry: self.entry()?, history: self.decode(HISTORY).unwrap_or_default() })
    }

    pub fn decode<T: DeserializeOwned>(&self, name: &str) -> Result<T, TableError> {
        self.check_format()?;
        serde_json::from_str(self.text(name)).map_err(|error| self.unreadable(format!("{name}: {error}")))
    }

    fn check_format(&self) -> Result<(), TableError> {
        match self.number(FORMAT)? {
            ..=CURRENT_FORMAT => Ok(()),
            format => Err(TableError::NewerFormat { key: self.label(), format }),
        }
    }

    fn unreadable(&self, problem: impl Display) -> TableError {
        TableError::Unreadable { key: self.label(), problem: clip(&problem.to_string(), 200) }
    }

    fn label(&self) -> String {
        format!("{} {}", self.text(PARTITION), self.text(SORT))
    }
}
