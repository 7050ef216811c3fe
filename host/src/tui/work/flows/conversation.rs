//! Removing a conversation.

use crate::client::{ConversationRow, Owner};
use crate::tui::work::asker::{FlowResult, FormAsker};

pub(super) async fn remove(
    owner: &Owner,
    row: &ConversationRow,
    asker: &mut FormAsker,
) -> FlowResult<String> {
    asker.busy("Looking for unpublished work");
    let row = owner.check_conversation(row).await?;
    let id = row.report.record.id;
    let loses_work = row.report.unpublished != Some(false);
    if loses_work {
        let work = row.report.unpublished_work();
        let help = format!("It has work that exists nowhere else ({work}). That is lost for good.");
        asker.confirm("Delete its work?", &help).await?;
    } else {
        let help = "It has no unpublished work. Its thread can go on from its history.";
        asker.confirm("Remove it?", help).await?;
    }
    asker.detach(format!("Removing {id}"));
    owner.remove_conversation(&row, loses_work).await?;
    Ok(format!("Removed the conversation {id}."))
}
