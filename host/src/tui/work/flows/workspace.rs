//! Offering a repository or a folder.

use std::path::PathBuf;

use crate::client::{
    FirstAgent, Operator, ProjectChanges, SavedWorkspace, ThisComputer, WorkspaceChanges,
};
use crate::model::catalog::forge::Upstream;
use crate::model::catalog::workspace::WorkspaceKind;
use crate::model::{Error, Name};
use crate::tui::work::asker::{FlowHalt, FlowResult, FormAsker, with_warnings};

const LOCATION: &str =
    "A folder, or a Git URL. Each conversation gets its own checkout of a repository.";

pub(super) async fn add(operator: &Operator, asker: &mut FormAsker) -> FlowResult<String> {
    let name: Name = asker.text("Name", "What to call it when an agent is given it.", "").await?;
    let location = asker.path("Folder or URL", LOCATION, "").await?;
    add_at(operator, name, location, asker).await
}

/// Offers the repository in which Beehive was started, until one is added or none is wanted.
pub(super) async fn add_first(computer: ThisComputer, asker: &mut FormAsker) -> String {
    let first = FirstAgent::new(computer);
    let here = std::env::current_dir().ok().and_then(|here| first.folder(&here));
    let here = here.filter(|folder| folder.is_repository);
    let initial = here.map(|folder| folder.path.display().to_string()).unwrap_or_default();
    let help = format!("Where agents are to work. {LOCATION} Leave it empty to add one later.");
    asker.settle(None);
    loop {
        let Ok(Some(location)) = asker.optional_path("Folder or URL", &help, &initial).await else {
            return String::new();
        };
        let adding = async {
            add_at(&first.operator, FirstAgent::workspace_name(&location)?, location, asker).await
        };
        match adding.await {
            Err(FlowHalt::Failed(error)) => asker.settle(Some(error)),
            added => return added.unwrap_or_default(),
        }
    }
}

async fn add_at(
    operator: &Operator,
    name: Name,
    location: PathBuf,
    asker: &mut FormAsker,
) -> FlowResult<String> {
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
    let pushes = match operator.upstream_of(&workspace)? {
        Some(server @ Upstream::Server(_)) => format!(" {} Press f to add one.", server.in_words()),
        upstream => upstream.map(|it| format!(" {}", it.in_words())).unwrap_or_default(),
    };
    let done = format!("Added the workspace {}. {effect}{pushes}", workspace.name);
    Ok(with_warnings(done, gaps.iter().map(|gap| &gap.message)))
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
