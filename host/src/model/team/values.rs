//! The values of a team file, which are read as leniently as the commands read their flags.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::VariantArray;

use crate::model::agent::selection::Audience;
use crate::model::catalog::network::HostRule;
use crate::model::money::Dollars;
use crate::model::schedule::{Cron, Zone};
use crate::model::text::{list, quoted, tokens};
use crate::model::{Digest, Error, Key, ModelId, Name, Result};

/// Stands for a value that the host keeps, or else asks for.
pub const SECRET: &str = "<secret>";

/// A table in which some values may be [`SECRET`].
pub trait WithSecrets: Clone {
    /// Each such value, with its place in the table, such as `env.TOKEN`.
    fn values_mut(&mut self) -> Vec<(String, &mut String)>;

    fn values(&self) -> BTreeMap<String, String> {
        let mut copy = self.clone();
        copy.values_mut().into_iter().map(|(place, value)| (place, value.clone())).collect()
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One case of an enum, by its name in any letter case.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice<T>(pub T);

/// A whole number, or text such as `500k`.
#[derive(Clone, Copy, PartialEq)]
pub struct Count(pub u64);

/// Dollars, as a number or as text such as `$5.50`.
#[derive(Clone, Copy, PartialEq)]
pub struct Amount(pub Dollars);

/// `owner`, `anyone`, or public keys.
#[derive(Clone, PartialEq)]
pub struct RespondTo(pub Audience);

impl<T: Display> Serialize for Choice<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&self.0.to_string())
    }
}

impl<'de, T: VariantArray + Display + Copy> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let typed = String::deserialize(from)?;
        let name = typed.trim().replace('_', "-");
        let case = T::VARIANTS.iter().find(|case| case.to_string().eq_ignore_ascii_case(&name));
        case.copied().map(Self).ok_or_else(|| {
            de::Error::custom(format!("{} is none of: {}", quoted(&typed), list(T::VARIANTS)))
        })
    }
}

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(self.0)
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = from.deserialize_any(AsText { takes_list: false })?;
        let refusal = |_| de::Error::custom(format!("{} is not a whole number", quoted(&text)));
        tokens(&text).map(Self).map_err(refusal)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let text = self.0.exact();
        match (text.parse(), text.parse::<f64>()) {
            (Ok(whole), _) => to.serialize_u64(whole),
            (_, Ok(number)) if number.to_string() == text => to.serialize_f64(number),
            _ => to.serialize_str(&text),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = from.deserialize_any(AsText { takes_list: false })?;
        text.parse().map(Self).map_err(de::Error::custom)
    }
}

impl Serialize for RespondTo {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Audience::Owner => to.serialize_str("owner"),
            Audience::Anyone => to.serialize_str("anyone"),
            Audience::Listed(keys) => keys.serialize(to),
        }
    }
}

impl<'de> Deserialize<'de> for RespondTo {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = from.deserialize_any(AsText { takes_list: true })?;
        text.parse().map(Self).map_err(|error: Error| {
            de::Error::custom(error.within("it is not `owner`, `anyone` or a list of keys").message)
        })
    }
}

/// Gives a value as it would be typed after a flag.
struct AsText {
    takes_list: bool,
}

impl<'de> Visitor<'de> for AsText {
    type Value = String;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.takes_list { "a string or a list" } else { "a number" })
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<String, A::Error> {
        if !self.takes_list {
            return Err(de::Error::invalid_type(de::Unexpected::Seq, &self));
        }
        let texts = std::iter::from_fn(|| items.next_element::<String>().transpose());
        Ok(texts.collect::<Result<Vec<_>, _>>()?.join(","))
    }
}

impl<T: VariantArray + Display> JsonSchema for Choice<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let names: Vec<_> = T::VARIANTS.iter().map(ToString::to_string).collect();
        json_schema!({ "type": "string", "enum": names })
    }
}

macro_rules! schemas {
    ($($kind:ty => $schema:tt),+ $(,)?) => {$(
        impl JsonSchema for $kind {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($kind).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

schemas!(
    Name => { "type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$" },
    ModelId => { "type": "string" },
    HostRule => { "type": "string" },
    Cron => { "type": "string" },
    Zone => { "type": "string" },
    Digest => { "type": "string" },
    Key => { "type": "string" },
    Count => { "type": ["integer", "string"], "minimum": 0 },
    Amount => { "type": ["number", "string"], "minimum": 0 },
    RespondTo => { "type": ["string", "array"], "items": { "type": "string" } },
);
