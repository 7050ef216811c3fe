//! The limits that the operator can change.

use serde::Serialize;
use strum::{EnumMessage, VariantArray};

use super::Operator;
use crate::model::Result;
use crate::model::catalog::limits::{Limit, LimitSetting, Limits};

/// A limit, with its value on this host and its default.
#[derive(Serialize)]
pub struct LimitReport {
    pub name: Limit,
    pub value: u64,
    pub default: u64,
    pub meaning: String,
}

impl Operator {
    pub fn limits(&self) -> Result<Vec<LimitReport>> {
        let limits = Limits::new(self.computer.store.list()?);
        let report = |&name: &Limit| LimitReport {
            name,
            value: limits.get(name),
            default: name.default_value(),
            meaning: name.get_documentation().unwrap_or_default().into(),
        };
        Ok(Limit::VARIANTS.iter().map(report).collect())
    }

    pub fn set_limit(&self, limit: Limit, value: u64) -> Result<()> {
        self.computer.store.put(&LimitSetting::new(limit, value)?)
    }

    /// Gives a limit that was set its default again.
    pub(in crate::client) fn reset_limit(&self, limit: Limit) -> Result<()> {
        self.computer.store.remove::<LimitSetting>(&limit.to_string().parse()?)
    }
}
