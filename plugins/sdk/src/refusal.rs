//! Building a refusal.

use crate::{Cause, Refusal};

impl Refusal {
    /// `detail` says what happened. The hint starts as the usual one for the cause.
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        let hint = match cause {
            Cause::Unsupported | Cause::WrongHarness | Cause::ProfileRejected => {
                "check its path and version with `beehive harness list`"
            }
            Cause::WrongModel => "run `beehive runtime add` with the model's exact id",
            Cause::WrongEffort => "run `beehive runtime add` with another effort, or without one",
            Cause::NeedsSignIn => "run `beehive agent login AGENT` on its host",
        };
        Self { cause, detail: detail.into(), hint: hint.into() }
    }

    pub fn unsupported(detail: impl Into<String>) -> Self {
        Self::new(Cause::Unsupported, detail)
    }

    /// What to do next. It is shown after the detail and a semicolon.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }
}
