//! Installing and removing plugins.

use crate::client::{Operator, is_plugin_address};
use crate::model::Digest;
use crate::model::text::list;
use crate::tui::state::form::AnswerKind;
use crate::tui::work::asker::{FlowResult, FormAsker, question};

pub(super) async fn install(operator: &Operator, asker: &mut FormAsker) -> FlowResult<String> {
    let source = question("Source", "A .wasm file, or its HTTPS address.", AnswerKind::Line);
    let source = asker.ask(source, |text| Ok(text.to_owned())).await?;
    let mut digest = None;
    if is_plugin_address(&source) {
        digest = Some(asker.text::<Digest>("SHA-256", "As its author published it.", "").await?);
    }
    asker.busy("Checking the plugin");
    let candidate = operator.fetch_plugin_to_install(&source, digest.as_ref()).await?;

    let plugin = &candidate.plugin;
    let replaces = !candidate.replaces.is_empty();
    if candidate.is_granted() {
        return Ok(format!("{} is installed already.", plugin.name));
    }
    if replaces {
        let help =
            format!("It takes the place of Beehive's own for {}.", list(&candidate.replaces));
        asker.confirm("Replace a contract?", &help).await?;
    }
    // Last, so that it is asked again whenever the plugin is fetched again.
    let terms = format!(
        "`{}` could run any code with an agent's rights.\nSHA-256 {}\n\n{}",
        plugin.name,
        plugin.digest,
        candidate.terms()
    );
    asker.confirm("Install it?", &terms).await?;
    operator.install_plugin(&candidate, replaces)?;
    Ok(format!("Installed {}.", plugin.name))
}

pub(super) async fn remove(
    operator: &Operator,
    name: &str,
    asker: &mut FormAsker,
) -> FlowResult<String> {
    let help = "Running agents keep it until they stop, and then cannot start with it.";
    asker.confirm("Remove it?", help).await?;
    let removed = operator.remove_plugin(&name.parse()?)?;
    Ok(format!("Removed {name}. Runtimes that used it: {}.", list(removed.runtimes)))
}
