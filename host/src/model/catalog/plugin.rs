//! An installed contract, and what the operator granted to its exact bytes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{CatalogEntry, Digest, Name};

/// The catalog's record of an installed plugin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plugin {
    /// The id of its first harness.
    pub name: Name,
    pub digest: Digest,
    /// The file or address that it came from.
    pub source: String,
    pub grant: Grant,
}

impl CatalogEntry for Plugin {
    const KIND: &'static str = "plugin";

    fn name(&self) -> &Name {
        &self.name
    }
}

/// All that a plugin may do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant(pub BTreeSet<Right>);

/// One thing that a plugin may do for one harness.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Right {
    pub harness: Name,
    pub kind: RightKind,
    pub what: String,
}

/// What a right allows. The right's `what` names the program, variable, file or the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RightKind {
    /// Offer a harness under this label.
    Harness,
    /// Run the operator's own definitions.
    Template,
    Program,
    /// Run this command line during discovery.
    Probe,
    /// Run this command line when the operator signs in.
    Login,
    /// Keep the harness's own sign-in in this file of its home.
    SignInFile,
    /// Reach this host when the harness runs on its own sign-in.
    SignInHost,
    /// Have `harness install` fetch this npm package.
    Package,
    Variable,
    Method,
    /// Be given this file of the workspace.
    File,
}

impl Grant {
    /// The ids of the harnesses and templates.
    pub fn harnesses(&self) -> BTreeSet<&Name> {
        self.0.iter().map(|right| &right.harness).collect()
    }

    pub fn has(&self, harness: &Name, kind: RightKind, what: &str) -> bool {
        self.0.contains(&Right { harness: harness.clone(), kind, what: what.into() })
    }

    /// The rights without which the plugin cannot run: all but those that a capability asks for.
    pub fn required(&self) -> impl Iterator<Item = &Right> {
        self.0
            .iter()
            .filter(|right| !matches!(right.kind, RightKind::SignInFile | RightKind::SignInHost))
    }

    /// A paragraph for each harness.
    pub fn describe(&self) -> String {
        let rights: Vec<_> = self.0.iter().collect();
        let mut text = String::new();
        for of_harness in rights.chunk_by(|a, b| a.harness == b.harness) {
            text += &format!("For `{}` it may:\n", of_harness[0].harness);
            for alike in of_harness.chunk_by(|a, b| a.kind == b.kind) {
                for (index, right) in alike.iter().enumerate() {
                    text += &format!(
                        "  {:<28} {}\n",
                        if index == 0 { right.kind.words() } else { "" },
                        right.what
                    );
                }
            }
            text += "\n";
        }
        text
    }

    /// A line for each right that was gained or lost since `old`.
    pub fn compare(&self, old: &Self) -> String {
        let line = |sign, Right { harness, kind, what }: &Right| {
            format!("  {sign} {harness}: {} {what}\n", kind.words())
        };
        let gained = self.0.difference(&old.0).map(|right| line('+', right));
        gained.chain(old.0.difference(&self.0).map(|right| line('-', right))).collect()
    }
}

impl RightKind {
    fn words(self) -> &'static str {
        match self {
            Self::Harness => "offer a harness named",
            Self::Template => "run your own definitions as",
            Self::Program => "run the program",
            Self::Probe => "check the version with",
            Self::Login => "sign in with",
            Self::SignInFile => "keep its sign-in in",
            Self::SignInHost => "on its own sign-in, reach",
            Self::Package => "have npm install",
            Self::Variable => "set the variable",
            Self::Method => "call the ACP method",
            Self::File => "read the workspace's",
        }
    }
}
