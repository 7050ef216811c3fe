//! Whom an agent that others may ask can wake through Buzz's CLI.

use crate::chat::profiles::ProfileCache;
use crate::chat::siblings;
use crate::model::text::quoted;
use crate::model::{Error, Result};
use crate::relay::{Link, channels};

/// Refuses a message that could tag one of the owner's agents that not everyone may ask, since
/// `buzz-acp` does not say who is behind a turn. The CLI finds the names itself, so any likeness counts.
pub(super) async fn check(link: &Link, argv: &[String], input: &str) -> Result<()> {
    if !argv.windows(2).any(|words| words == ["messages", "send"]) {
        return Ok(());
    }
    let text = format!("{} {input}", argv.join(" ")).to_lowercase();
    let words = argv.iter().map(|word| word.strip_prefix("--channel=").unwrap_or(word));
    let profiles = ProfileCache::default();
    for channel in words.filter_map(|word| word.parse().ok()) {
        let mut members = channels::members(link, channel).await?.unwrap_or_default();
        profiles.refresh(link, members.clone()).await?;
        members.retain(|key| {
            let name = profiles.get(*key).name.unwrap_or_default().to_lowercase();
            let address = name.split_whitespace().next().map(|word| format!("@{word}"));
            address.into_iter().chain([key.hex(), key.to_string()]).any(|it| text.contains(&it))
        });
        if let Some(key) = siblings::closed_to(link, channel, &members, link.key()).await?.first() {
            let name = profiles.get(*key).name.unwrap_or_else(|| key.short());
            return Err(Error::refused(
                format!("others may ask you, so you may not wake {}", quoted(&name)),
                "write the message without its key, and without an `@` before its name",
            ));
        }
    }
    Ok(())
}
