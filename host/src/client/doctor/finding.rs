//! What one check found.

use serde::Serialize;

use crate::model::Result;

/// The result of one check.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub subject: String,
    pub verdict: Severity,
    pub detail: String,
    /// None when all is well.
    pub fix: Option<String>,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Severity {
    Ok,
    /// Agents can answer all the same.
    Warning,
    Fault,
}

impl Finding {
    pub(super) fn of(subject: impl Into<String>, outcome: Result<String>) -> Self {
        let (verdict, detail, fix) = match outcome {
            Ok(detail) => (Severity::Ok, detail, None),
            Err(error) => (Severity::Fault, error.message, Some(error.hint)),
        };
        Self { subject: subject.into(), verdict, detail, fix }
    }

    pub(super) fn warning(
        subject: impl Into<String>,
        detail: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            subject: subject.into(),
            verdict: Severity::Warning,
            detail: detail.into(),
            fix: Some(fix.into()),
        }
    }
}

impl Finding {
    /// As a report shows it.
    pub fn lines(&self) -> String {
        let Self { subject, verdict, detail, fix } = self;
        let fix = fix.as_ref().map(|fix| format!("{:8} fix: {fix}\n", "")).unwrap_or_default();
        format!("{verdict:8} {subject}: {detail}\n{fix}")
    }
}
