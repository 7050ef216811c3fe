//! The team file.

use std::io::Write;

use crate::client::{Change, Team};
use crate::model::Context;
use crate::store::Layout;
use crate::tui::state::form::AnswerKind;
use crate::tui::state::form::FormChoice;
use crate::tui::work::asker::{FlowResult, FormAsker, question, with_warnings};

const USUAL_FILE: &str = "team.toml";

pub(super) async fn apply(layout: &Layout, asker: &mut FormAsker) -> FlowResult<String> {
    let team = Team::open(layout.clone())?;
    let path = asker.path("File", "A team file, such as an export.", USUAL_FILE).await?;
    asker.busy("Checking the file");
    let mut plan = team.plan(&path, false).await?;
    if !plan.kept.is_empty() {
        let options = [("keep", false), ("remove", true)]
            .map(|(it, prunes)| (FormChoice::new(it, ""), prunes));
        let help = "This host has things that the file lacks. The next step lists them.";
        if asker.choose("The rest", help, options).await? {
            asker.busy("Checking the file");
            // No plan can be made while another exists.
            drop(plan);
            plan = team.plan(&path, true).await?;
        }
    }
    if plan.changes.is_empty() {
        return Ok("Nothing to change.".into());
    }
    asker.confirm("Apply all this?", &plan.in_words()).await?;
    // Replayed, that answer would agree to another plan, and a secret could go to another server.
    asker.settle(None);
    for secret in plan.secrets.needed().to_vec() {
        let optional = if secret.is_optional { " Leave it empty if it takes none." } else { "" };
        let help = format!("{}.{optional}", secret.about);
        loop {
            let asking = question("Secret", &help, AnswerKind::Secret);
            let typed = asker.ask(asking, |typed| Ok(typed.to_owned())).await?;
            let problem = plan.secrets.give(&secret, &typed).err();
            let is_taken = problem.is_none();
            asker.settle(problem);
            if is_taken {
                break;
            }
        }
    }
    let report = asker.busy_reporter();
    let outcome =
        team.apply(&plan, true, asker, |change: &Change| report(change.to_string())).await;
    asker.settle(None);
    Ok(with_warnings(format!("Applied {}.", path.display()), outcome?))
}

pub(super) async fn export(layout: &Layout, asker: &mut FormAsker) -> FlowResult<String> {
    let help =
        "A new file, for this host's catalog, agents, channels and schedules. It has no secret.";
    let path = asker.path("File", help, USUAL_FILE).await?;
    asker.busy("Exporting");
    let (file, gap) = Team::open(layout.clone())?.export().await?;
    let text = file.to_toml()?;
    std::fs::File::create_new(&path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .context(format!("cannot make {}", path.display()))
        .map_err(|error| error.with_hint("name a new file, in a folder that you can write"))?;
    Ok(with_warnings(format!("Exported to {}.", path.display()), gap))
}
