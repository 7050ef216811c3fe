//! Each bundled contract on its real harness, through the built binary.

mod abilities;
mod alarms;
pub mod bench;
mod columns;
mod custom;
mod failures;
mod guidance;
mod journey;
mod kit;
mod permissions;
mod posts;
mod sizes;
mod storm;
mod talk;
mod tool_servers;
mod workspace;

/// One test for each subject, in a module named for the behaviour.
macro_rules! for_each {
    ($behaviour:ident: all) => {
        for_each!($behaviour:
            claude = CLAUDE, codex = CODEX, copilot = COPILOT, gemini = GEMINI, goose = GOOSE,
            hermes = HERMES, opencode = OPENCODE, pi = PI, qwen = QWEN, vibe = VIBE,
        );
    };
    // Those that have the modes `ask` and `deny`.
    ($behaviour:ident: asking) => {
        for_each!($behaviour:
            claude = CLAUDE, codex = CODEX, copilot = COPILOT, gemini = GEMINI, goose = GOOSE,
            opencode = OPENCODE, pi = PI, qwen = QWEN, vibe = VIBE,
        );
    };
    ($behaviour:ident: $($name:ident = $subject:expr),+ $(,)?) => {
        mod $behaviour {
            use crate::contracts::bench::*;
            $(
                #[tokio::test]
                async fn $name() {
                    super::$behaviour($subject).await
                }
            )+
        }
    };
    ($behaviour:ident) => {
        for_each!($behaviour: claude = CLAUDE, codex = CODEX, goose = GOOSE, pi = PI);
    };
}
use for_each;
