//! Adding a forge's token.

use strum::{EnumMessage, VariantArray};

use crate::client::{NewForge, Operator};
use crate::model::catalog::forge::{Forge, ForgeKind};
use crate::tui::state::form::FormChoice;
use crate::tui::work::asker::{FlowResult, FormAsker, line_question};

pub(super) async fn add(operator: &Operator, asker: &mut FormAsker) -> FlowResult<String> {
    let kinds = ForgeKind::VARIANTS.iter().map(|&kind| {
        let help = kind.get_documentation().unwrap_or_default().trim_end_matches('.');
        (FormChoice::new(kind, help), kind)
    });
    let kind = asker.choose("Kind", "The server that has your repositories.", kinds).await?;
    let address =
        line_question("Address", "Its front page.", kind.public_url().unwrap_or_default());
    let url = Some(asker.ask(address, Forge::parse_url).await?.into());
    let name = asker.text("Name", "What to call the forge.", &kind.to_string()).await?;
    let forge = operator.draft_forge(NewForge { name, kind, url, only: None, user: None }).await?;
    let help = "It must be able to push. It goes to the secret store, and never to a harness.";
    operator.add_forge(&forge, asker.secret("Token", help).await?).await?;
    Ok(format!("Added the forge {}, for the repositories at {}.", forge.name, forge.covers()))
}
