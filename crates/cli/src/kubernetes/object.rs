//! The few fields that are read from kubectl's output, kept within bounds as they are parsed.

use std::{fmt, marker::PhantomData};

use rollcall_core::{api::MAX_NODE_NAME_CHARS, text::clip};
use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, SeqAccess, Visitor},
};

/// Ten times the Nodes and NodeClaims of the largest cluster that Kubernetes supports.
pub const MAX_OBJECTS: usize = 100_000;

/// More than the addresses that any instance can have.
const MAX_ROWS: usize = 2000;

/// An object, or a list of them.
pub type Document = Object<AtMost<Object<IgnoredAny>, MAX_OBJECTS>>;

#[derive(Deserialize)]
#[serde(expecting = "a Kubernetes object, as from kubectl's -o json or -o yaml")]
pub struct Object<Items> {
    pub kind: Option<Name>,
    pub items: Option<Items>,
    pub metadata: Option<Box<Fields>>,
    pub spec: Option<Box<Fields>>,
    pub status: Option<Box<Fields>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fields {
    pub name: Option<Name>,
    #[serde(rename = "providerID")]
    pub provider_id: Option<Name>,
    pub node_name: Option<Name>,
    pub addresses: Option<Rows>,
    pub conditions: Option<Rows>,
}

/// An address or a condition.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub r#type: Option<Name>,
    pub address: Option<Name>,
    pub status: Option<Name>,
    pub last_transition_time: Option<Name>,
}

impl Row {
    pub fn is_ready_condition(&self) -> bool {
        self.r#type.as_ref().is_some_and(|kind| kind.0.eq_ignore_ascii_case("Ready"))
    }
}

/// The internal addresses, or the Ready condition.
#[derive(Default, Deserialize)]
#[serde(from = "AtMost<Row, MAX_ROWS>")]
pub struct Rows(pub Box<[Row]>);

impl From<AtMost<Row, MAX_ROWS>> for Rows {
    fn from(AtMost(rows): AtMost<Row, MAX_ROWS>) -> Self {
        let is_internal = |row: &Row| row.r#type.as_ref().is_some_and(|kind| kind.0.starts_with("Internal"));
        Self(rows.into_iter().filter(|row| row.is_ready_condition() || is_internal(row)).collect())
    }
}

/// Text that is trimmed and clipped as it is read.
#[derive(Default)]
pub struct Name(pub String);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self(clip(text.trim(), MAX_NODE_NAME_CHARS)))
    }
}

/// A list that fails as soon as it is too long. An item of three bytes can cost a hundred once parsed.
pub struct AtMost<T, const LIMIT: usize>(pub Vec<T>);

impl<'de, T: Deserialize<'de>, const LIMIT: usize> Deserialize<'de> for AtMost<T, LIMIT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Counting(PhantomData))
    }
}

struct Counting<T, const LIMIT: usize>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const LIMIT: usize> Visitor<'de> for Counting<T, LIMIT> {
    type Value = AtMost<T, LIMIT>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            if items.len() == LIMIT {
                return Err(A::Error::custom(format!("a list is over the limit of {LIMIT} items")));
            }
            items.push(item);
        }
        Ok(AtMost(items))
    }
}
