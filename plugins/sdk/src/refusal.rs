use crate::{Cause, Refusal};

impl Refusal {
    /// `detail` says what happened. The hint starts as the usual one for the cause.
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        let hint = match cause {
            Cause::Unsupported | Cause::WrongHarness | Cause::ProfileRejected => {
                "Check the harness's path and version with `beehive harness list`."
            }
            Cause::WrongModel => "Add a runtime with the model's exact id: `beehive runtime add`.",
            Cause::WrongEffort => {
                "Add a runtime with another effort, or with none: `beehive runtime add`."
            }
            Cause::NeedsSignIn => {
                "Sign the harness in, or give the runtime a provider: `beehive runtime add`."
            }
        };
        Self { cause, detail: detail.into(), hint: hint.into() }
    }

    pub fn unsupported(detail: impl Into<String>) -> Self {
        Self::new(Cause::Unsupported, detail)
    }

    /// What to do next.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }
}
