//! The types of `wit/contract.wit`, and their counterparts in `model`.

pub use generated::PluginPre;
pub use generated::exports::beehive::contract::contract::*;

use crate::model::text::line;
use crate::model::{self, Error, ErrorKind};

mod generated {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "plugin",
        exports: { default: async },
        additional_derives: [PartialEq, serde::Serialize, serde::Deserialize],
    });
}

/// Characters of a contract's own explanation that are kept.
pub const DETAIL_LIMIT: usize = 1000;

macro_rules! same_cases {
    ($left:ty, $right:ty: $($case:ident),+) => {
        impl From<$left> for $right {
            fn from(value: $left) -> Self {
                match value { $(<$left>::$case => Self::$case),+ }
            }
        }

        impl From<$right> for $left {
            fn from(value: $right) -> Self {
                match value { $(<$right>::$case => Self::$case),+ }
            }
        }
    };
}
same_cases!(Dialect, model::catalog::provider::Dialect: AnthropicMessages, OpenaiResponses, OpenaiChat);
same_cases!(Permissions, model::Permissions: Allow, Ask, Deny);

impl From<Refusal> for Error {
    fn from(Refusal { cause, detail, hint }: Refusal) -> Self {
        let or = |text: &str, fallback| {
            line(if text.trim().is_empty() { fallback } else { text }, DETAIL_LIMIT)
        };
        Self {
            kind: if cause == Cause::NeedsSignIn {
                ErrorKind::NeedsSignIn
            } else {
                ErrorKind::Refused
            },
            message: or(&detail, "the contract refused, and gave no reason"),
            hint: or(&hint, "run `beehive harness list`"),
        }
    }
}

impl Harness {
    /// A harness with no permission modes is only listed, for diagnosis.
    pub fn can_start(&self) -> bool {
        !self.permissions.is_empty()
    }
}

impl From<&model::catalog::definition::Definition> for Definition {
    /// Withholds the variables' values, which may be secrets.
    fn from(definition: &model::catalog::definition::Definition) -> Self {
        let variable = |(name, value): (&String, &String)| DefinedVariable {
            name: name.clone(),
            placeholders: pieces(value)
                .filter_map(|(_, placeholder)| placeholder.map(Into::into))
                .collect(),
        };
        Self {
            id: definition.id.to_string(),
            label: definition.label.clone(),
            contract: definition.contract.clone(),
            args: definition.args.clone(),
            variables: definition.env.iter().map(variable).collect(),
            options: serde_json::Value::from(definition.options.clone()).to_string(),
        }
    }
}

/// Splits a defined value into text and `{{NAME}}` pieces; the latter come with their name.
pub fn pieces(mut rest: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    fn leading(text: &str) -> Option<&str> {
        let after = text.strip_prefix("{{")?;
        let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
        (end > 0 && after[end..].starts_with("}}")).then(|| &after[..end])
    }
    std::iter::from_fn(move || {
        let name = leading(rest);
        let text_end =
            || rest.bytes().skip(1).position(|byte| byte == b'{').map_or(rest.len(), |at| at + 1);
        let (piece, after) = rest.split_at(name.map_or_else(text_end, |name| name.len() + 4));
        rest = after;
        (!piece.is_empty()).then_some((piece, name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_found_among_other_braces() {
        let value = r#"é{"a":{{{KEY}}},"b":"{{ no }}{{}}{{URL}}{{open"#;
        assert_eq!(pieces(value).filter_map(|(_, name)| name).collect::<Vec<_>>(), ["KEY", "URL"]);
        assert_eq!(pieces(value).map(|(piece, _)| piece).collect::<String>(), value);
    }
}
