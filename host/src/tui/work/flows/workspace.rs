//! Offering a repository or a folder.

use std::path::{Path, PathBuf};

use crate::client::{Operator, ProjectChanges, SavedWorkspace, WorkspaceChanges, typed_path};
use crate::model::catalog::forge::Upstream;
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::{Error, Name};
use crate::tui::state::form::AnswerKind;
use crate::tui::work::asker::{FlowResult, FormAsker, question};

pub(super) async fn add(operator: &Operator, asker: &mut FormAsker) -> FlowResult<String> {
    let name: Name = asker.text("Name", "What to call it when an agent is given it.", "").await?;
    let help = "A folder, or a Git URL. Each conversation gets its own checkout of a repository.";
    let location = asker.ask(question("Folder or URL", help, AnswerKind::Line), location).await?;
    asker.busy("Reading the workspace");
    let changes = WorkspaceChanges { location: Some(location), ..WorkspaceChanges::default() };
    let SavedWorkspace { workspace, mut gaps, proposed_setup, .. } =
        operator.add_workspace(name, changes).await?;
    if let Some(command) = proposed_setup {
        // The workspace is there by now, so no failure may lead back to its questions.
        gaps.extend(offer_setup(operator, &workspace.name, command, asker).await.err());
    }
    let effect = match workspace.kind {
        Some(WorkspaceKind::Checkout) => "Each conversation gets a checkout of what is committed.",
        _ => "All conversations share the folder, and can change everything in it.",
    };
    let warnings: String = gaps.iter().map(|gap| format!(" Warning: {}.", gap.message)).collect();
    let pushes = match operator.upstream_of(&workspace)? {
        Some(server @ Upstream::Server(_)) => format!(" {} Press f to add one.", server.in_words()),
        upstream => upstream.map(|it| format!(" {}", it.in_words())).unwrap_or_default(),
    };
    Ok(format!("Added the workspace {}. {effect}{pushes}{warnings}", workspace.name))
}

async fn offer_setup(
    operator: &Operator,
    name: &Name,
    command: String,
    asker: &mut FormAsker,
) -> Result<(), Error> {
    let help = format!("`{command}` would prepare each checkout, with the public internet.");
    if asker.confirm("Set it up?", &help).await.is_err() {
        return Ok(());
    }
    let project = ProjectChanges { setup: Some(Some(command)), ..ProjectChanges::default() };
    let changes = WorkspaceChanges { project, ..WorkspaceChanges::default() };
    operator.set_workspace(name, changes).await.map(drop)
}

/// No shell has read it, so quotes and `~` are still there.
fn location(typed: &str) -> Result<PathBuf, Error> {
    Some(typed_path(Path::new(""), typed.as_ref()))
        .filter(|path| !path.as_os_str().is_empty())
        .ok_or_else(|| Error::invalid("it is empty", "type a folder or a URL"))
}
