//! The tools that an agent has where its repository takes pull requests, and what they may write.
//!
//! The doc comments of the calls and of their arguments are what the model is told.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::ItemId;
use super::record::Description;
use crate::model::text::{fits_escaped, line, plain};
use crate::model::{Error, Name, Result};

/// Characters in a title. With a draft's prefix it fits every forge.
const TITLE_LIMIT: usize = 200;
/// Bytes in a description or a comment.
const TEXT_LIMIT: usize = 30_000;
/// How everything that the host writes on a forge ends.
const SIGNATURE_END: &str = "`, through Beehive._";

/// A call of a tool for the workspace's repository.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum ForgeCall {
    /// After `git push`, open a draft pull request of your branch, or change its title and text. Its link is added to your final message.
    OpenPullRequest { title: String, body: String },
    /// Read a pull request of this repository, with its reviews and checks. Default: yours.
    #[schemars(extend("readOnly" = true))]
    ReadPullRequest {
        #[schemars(with = "Option<String>")]
        number: Option<TypedId>,
    },
    /// Read an issue of this repository.
    #[schemars(extend("readOnly" = true))]
    ReadIssue {
        #[schemars(with = "String")]
        number: TypedId,
    },
    /// Comment on an issue or pull request of this repository. Default: your pull request.
    WriteComment {
        #[schemars(with = "Option<String>")]
        issue: Option<TypedId>,
        #[schemars(with = "Option<String>")]
        pull_request: Option<TypedId>,
        text: String,
    },
}

impl ForgeCall {
    pub const NAMES: [&str; 4] =
        ["open_pull_request", "read_pull_request", "read_issue", "write_comment"];
}

/// An id as a model gives it: a string, or in spite of the schema a number.
#[derive(Clone, Copy, Debug)]
pub struct TypedId(pub ItemId);

impl<'de> Deserialize<'de> for TypedId {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        text.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

impl Description {
    pub fn checked(title: &str, body: &str) -> Result<Self> {
        let title = line(title, TITLE_LIMIT + 1);
        if !(1..=TITLE_LIMIT).contains(&title.chars().count()) {
            let message = format!("a title is from 1 to {TITLE_LIMIT} characters");
            return Err(Error::invalid(message, "call the tool again"));
        }
        Ok(Self { title, body: within_limit(body)?.into() })
    }
}

pub fn within_limit(text: &str) -> Result<&str> {
    match fits_escaped(text, TEXT_LIMIT) {
        true => Ok(text.trim()),
        false => Err(Error::invalid(format!("a text is at most {TEXT_LIMIT} bytes"), "shorten it")),
    }
}

/// `text` as it is posted on a forge, where the token makes it the operator's. It says whose it
/// is. GitLab, and many bots elsewhere, obey a line such as `/merge`, so none may start so.
pub fn signed(text: &str, agent: &Name) -> String {
    let inert = |line: &str| {
        let command = line.trim_start().strip_prefix('/');
        match command.filter(|rest| rest.starts_with(char::is_alphabetic)) {
            Some(_) => line.replacen('/', "\\/", 1),
            None => line.to_owned(),
        }
    };
    let lines: Vec<_> = plain(text).lines().map(inert).collect();
    format!("{}\n\n_Written by the agent `{agent}{SIGNATURE_END}", lines.join("\n").trim())
}

/// Whether an agent wrote it, so that it must wake none.
pub fn is_signed(text: &str) -> bool {
    text.trim_end().ends_with(SIGNATURE_END)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::buzz::tools::ToolDescription;

    #[test]
    fn the_names_are_those_of_the_calls() {
        let tools = ToolDescription::all_of::<ForgeCall>();
        assert!(tools.iter().map(|tool| &tool.name).eq(ForgeCall::NAMES));
    }

    #[test]
    fn no_line_is_a_command_to_the_forge() {
        let text = signed("/merge\r\n  /approve\n// code\n\r/close", &"bee".parse().unwrap());
        assert!(text.starts_with("\\/merge\n  \\/approve\n// code\n\u{fffd}/close\n"), "{text}");
        assert!(is_signed(&text) && !is_signed(&format!("> {text}\n\nNo.")));
    }
}
