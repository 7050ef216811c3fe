//! An installed contract, and what the operator granted to its exact bytes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Digest, Entry, Name};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plugin {
    /// The id of its first harness.
    pub name: Name,
    pub digest: Digest,
    /// The file or address that it came from.
    pub source: String,
    pub grant: Grant,
}

impl Entry for Plugin {
    const KIND: &'static str = "plugin";

    fn name(&self) -> &Name {
        &self.name
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant(pub BTreeSet<Right>);

/// One thing that a plugin may do for one harness.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Right {
    pub harness: Name,
    pub kind: RightKind,
    pub what: String,
}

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

    /// The rights that `other` lacks.
    pub fn beyond(&self, other: &Self) -> Self {
        Self(self.0.difference(&other.0).cloned().collect())
    }
}
