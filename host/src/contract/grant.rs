//! Holds what a contract returns to what it declared.

use std::collections::BTreeSet;

use super::declaration::stays_inside;
use super::types::{AcpCall, DefinitionView, Evidence, Harness, OpeningStep, Plan};
use crate::model::text::{plain, quoted};
use crate::model::{Error, Result};

/// Calls that may open one session, `initialize` included.
const EXCHANGE_LIMIT: usize = 32;
/// Bytes in a session id, or a reported model, effort or version.
pub(super) const EVIDENCE_LIMIT: usize = 256;
/// Arguments, placeholders or files in one plan.
const ITEM_LIMIT: usize = 256;
/// Bytes in one argument or variable: Linux passes no more to a program.
pub(super) const VALUE_LIMIT: usize = 128 * 1024 - 1;

pub(super) fn check_plan(harness: &Harness, plan: &Plan) -> Result<()> {
    let Plan { command, env, placeholders, files } = plan;
    if !harness.programs.iter().any(|program| program.name == command.program) {
        return Err(outside("runs the program", &command.program));
    }
    if command.args.len().max(placeholders.len()).max(files.len()) > ITEM_LIMIT {
        return Err(fault(format!("has over {ITEM_LIMIT} arguments, placeholders or files")));
    }
    if command.args.iter().any(|arg| arg.len() > VALUE_LIMIT || arg.contains('\0')) {
        return Err(fault(format!("has an argument with a NUL or over {VALUE_LIMIT} bytes")));
    }
    let mut set = BTreeSet::new();
    for (name, _) in env {
        if !harness.variables.contains(name) {
            return Err(outside("sets the variable", name));
        }
        if !set.insert(name) {
            return Err(fault(format!("sets {} twice", quoted(name))));
        }
    }
    match files.iter().find(|(path, _)| !stays_inside(path)) {
        Some((path, _)) => {
            Err(fault(format!("writes {}, which is outside the agent's home", quoted(path))))
        }
        None => Ok(()),
    }
}

pub(super) fn check_step(harness: &Harness, step: &OpeningStep, calls_so_far: usize) -> Result<()> {
    match step {
        OpeningStep::Call(_) if calls_so_far >= EXCHANGE_LIMIT => {
            Err(fault(format!("has no session after {EXCHANGE_LIMIT} calls")))
        }
        OpeningStep::Call(call) => check_call(harness, call),
        OpeningStep::Ready(evidence) => check_evidence_texts(evidence),
    }
}

/// Evidence is compared and sent back, so a bad text is refused and never trimmed into shape.
fn check_evidence_texts(evidence: &Evidence) -> Result<()> {
    let Evidence { session, model, effort, version } = evidence;
    let is_bad = |text: &&String| {
        text.len() > EVIDENCE_LIMIT || plain(text) != **text || text.contains('\n')
    };
    match [session, version].into_iter().chain(model).chain(effort).find(is_bad) {
        Some(text) => Err(fault(format!("reports {}, which is no short plain line", quoted(text)))),
        None if session.is_empty() => Err(fault("is ready without a session".into())),
        None => Ok(()),
    }
}

fn check_call(harness: &Harness, call: &AcpCall) -> Result<()> {
    if !harness.methods.contains(&call.method) {
        return Err(outside("calls the method", &call.method));
    }
    serde_json::from_str::<serde_json::Map<_, _>>(&call.params).map(drop).map_err(|_| {
        fault(format!("calls `{}` with parameters that are no JSON object", call.method))
    })
}

/// A custom harness may do what its template declared, and what the operator wrote in its definition.
pub(super) fn check_defined(
    template: &Harness,
    definition: &DefinitionView,
    harness: &Harness,
) -> Result<()> {
    if harness.id != definition.id || harness.template {
        return Err(fault(format!(
            "defines {} in place of `{}`",
            quoted(&harness.id),
            definition.id
        )));
    }
    let written = |name: &str| {
        definition.variables.iter().any(|variable| variable.name == name)
            || definition.options.contains(&serde_json::Value::from(name).to_string())
    };
    for (doing, asked, declared) in [
        ("sets the variable", &harness.variables, &template.variables),
        ("calls the method", &harness.methods, &template.methods),
        ("reads the file", &harness.instruction_files, &template.instruction_files),
    ] {
        if let Some(name) = asked.iter().find(|name| !declared.contains(name) && !written(name)) {
            return Err(outside(doing, name));
        }
    }
    let mut added = harness.programs.iter().filter(|program| !template.programs.contains(program));
    match added.find(|program| program.name != "main" || !program.npm.is_empty()) {
        Some(program) => Err(outside("runs the program", &program.name)),
        None => Ok(()),
    }
}

fn outside(doing: &str, name: &str) -> Error {
    fault(format!("{doing} {}, which is outside its grant", quoted(name)))
}

pub(super) fn fault(message: String) -> Error {
    Error::invalid(
        message,
        "tell the plugin's author; `beehive plugin inspect NAME` shows the grant",
    )
}
