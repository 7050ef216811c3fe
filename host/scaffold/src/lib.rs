//! The Beehive contract for my-harness.

use beehive_sdk::*;

const ID: &str = "my-harness";

struct Plugin;
export!(Plugin);

impl Contract for Plugin {
    /// What the operator grants. The host refuses any other program, variable or method.
    fn describe() -> Vec<Harness> {
        let harness = Harness::new(ID, ID)
            .program(Program::new(ID))
            .variables(["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"])
            .dialects([Dialect::OpenaiChat]);
        vec![harness]
    }

    /// Points the harness at the gateway. The host fills in the token afterwards.
    fn plan(launch: &Launch) -> Result<Plan, Refusal> {
        Ok(Plan::run(ID)
            .args(["acp"])
            .set("OPENAI_BASE_URL", launch.require_gateway()?.v1())
            .set("OPENAI_API_KEY", Value::GatewayToken)
            .set("OPENAI_MODEL", &launch.model))
    }

    /// Opens a session with the profile, and returns the model that the harness reports.
    fn open(launch: &Launch, dialogue: &mut Dialogue) -> Result<Evidence, Pause> {
        dialogue.expect_agent(ID)?;
        dialogue.expect_system_prompt()?;
        let session = dialogue.open(system_prompt(&launch.profile))?;
        dialogue.ready(&session.id, session.report.naming_model(launch)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_harness_is_available_only_with_its_program() {
        let harness = &Plugin::describe()[0];
        let found = Found { program: ID.into(), path: format!("/bin/{ID}"), probe_output: None };
        assert_eq!(Plugin::assess(harness, &[found]).state, State::Available);
        assert_eq!(Plugin::assess(harness, &[]).state, State::Missing);
    }
}
