//! Sets of names that a later service may add to. A client keeps a name that it does not know.

use std::fmt;

use arrayvec::ArrayString;

/// A name that this release does not know. It is held inline so that its enum stays `Copy`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnknownName(ArrayString<42>);

impl UnknownName {
    /// Keeps as much of `name` as fits.
    pub fn new(name: &str) -> Self {
        let mut kept = ArrayString::new();
        let _: Result<(), _> = name.chars().try_for_each(|c| kept.try_push(c));
        Self(kept)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Declares an enum that is written as text, with an `Other` variant for any text that it does not list.
///
/// `sealed` puts the list in the API document as a promise that the service sends no other value.
/// `growing` lists the values as examples.
macro_rules! open_set {
    (
        $promise:ident $(#[$meta:meta])*
        pub enum $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)* }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)*
            /// A value from a later release.
            Other($crate::UnknownName),
        }

        impl $name {
            pub const KNOWN: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Other(name) => name.as_str(),
                }
            }

            /// The name, or `other` for one that is not known, so that a metric's labels stay few.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Other(_) => "other",
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$variant,)*
                    other => Self::Other($crate::UnknownName::new(other)),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer).map(|text| text.as_str().into())
            }
        }

        impl utoipa::ToSchema for $name {}

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
                open_set!(@$promise text, [$($text),*]).into()
            }
        }
    };
    (@sealed $schema:ident, $values:expr) => { $schema.enum_values(Some($values)) };
    (@growing $schema:ident, $values:expr) => { $schema.examples($values) };
}

pub(crate) use open_set;
