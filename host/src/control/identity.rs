//! The work of changing an agent's key, and of putting a key out. Each part can be repeated.

use std::path::Path;
use std::time::Duration;

use nostr::Keys;
use secrecy::{ExposeSecret, SecretString};

use super::Control;
use crate::model::agent::outcome::Outcome;
use crate::model::authority::assignment::Cursor;
use crate::model::authority::command::Rotation;
use crate::model::authority::directory::unseal;
use crate::model::buzz::message::{self, ids, kind};
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::inbox::InboxChange;
use crate::model::slot::Slot;
use crate::model::{Attestation, Context, Error, ErrorKind, Key, Result, Seconds};
use crate::relay::copying::{copy_notes, copy_records};
use crate::relay::departure::{put_out, refusal};
use crate::relay::roles::{invite, roles_of};
use crate::relay::{Link, channels};
use crate::store::{Durability, Layout};
use crate::task::blocking;
use crate::vault::VaultError;

const RETRY: Duration = Duration::from_secs(2);
const ASK_AGAIN: &str =
    "No answer: I have been given a new key, which is not here. Ask me again under my new key.";

impl Control {
    /// Gives the new key the old one's notes, profile and channels. After a failure it is in no channel.
    pub(super) async fn copy_identity(&self, slot: &Slot, rotation: &Rotation) -> Result<()> {
        let keys = self.successor_keys(rotation)?;
        until_relay_answers(|| async {
            let old = self.link_of(slot).await?;
            let new = self.link_as(keys.clone(), &rotation.attestation).await?;
            // The new key has written nothing of its own yet.
            copy_notes(&old, &new, self.context.settings.owner, Seconds::MAX).await?;
            copy_records(&old, &new, kind::PROFILE, |_| true).await?;
            // The old key invites, since the owner need not be in a private channel.
            for (channel, role) in roles_of(&old, old.key()).await? {
                if let Some(error) = refusal(invite(&old, channel, new.key(), &role).await)? {
                    let text = format!("the new key was not let into {channel}: {}", error.message);
                    self.context.log(slot.agent, text);
                }
            }
            Ok(())
        })
        .await
    }

    /// Stores the new key, gives it the old one's folders, and puts the old one out and deletes it.
    pub(super) async fn replace_key(&self, slot: &Slot, rotation: &Rotation) -> Result<()> {
        let context = &self.context;
        let (old, new) = (slot.agent, rotation.successor.agent);
        context.vault.add_keys(&self.successor_keys(rotation)?, async || Ok(())).await?;
        let layout = context.layout.clone();
        blocking("moving an agent's homes", move || move_homes(&layout, old, new)).await?;
        // An earlier attempt has got to the end if the old key is gone.
        if !matches!(context.vault.keys(old).await, Err(VaultError::Missing(_))) {
            if let Some(error) = refusal(self.decline_stranded_mentions(slot, new).await)? {
                context.log(old, format!("some mentions get no answer: {}", error.message));
            }
            self.put_key_out(slot, Some(new)).await;
            context.vault.remove_keys(old).await?;
        }
        context.log(old, format!("its key {old} was replaced by {new}"));
        context.logs.flush().await;
        Ok(())
    }

    /// As far as the key itself can. The owner's computer does the rest, and tells what is left.
    pub(super) async fn put_key_out(&self, slot: &Slot, successor: Option<Key>) {
        let leaving = || async { put_out(&self.link_of(slot).await?, slot.agent, successor).await };
        for error in until_relay_answers(leaving).await.unwrap_or_else(|error| vec![error]) {
            tracing::warn!("the key of {} is not wholly out: {error}", slot.name);
        }
    }

    /// The new key takes waiting mentions over, but cannot answer in the old one's DMs.
    async fn decline_stranded_mentions(&self, slot: &Slot, new: Key) -> Result<()> {
        let (db, agent) = (&self.context.db, slot.agent);
        let Some(inbox) = db.read(move |store| store.inbox(agent)).await? else { return Ok(()) };
        let link = self.link_of(slot).await?;
        let joined = channels::rosters(&link, new).await?;
        for mention in inbox.mentions.iter().filter(|it| !joined.contains_key(&it.thread.channel)) {
            let own = message::in_channel(mention.thread.channel).author(agent.0);
            let own = link.query_all(own.since(mention.at.saturating_sub(Cursor::DRIFT).into()));
            if !own.await?.iter().any(|post| ids(post, "settles").any(|id| id == mention.id)) {
                let notice = Draft {
                    settles: vec![mention.id],
                    mentions: vec![mention.author],
                    ..Draft::new(mention.thread, Purpose::Interrupted, ASK_AGAIN)
                };
                refusal(link.publish(&link.sign(notice.builder())?).await.map_err(Error::from))?;
            }
            let settled = [InboxChange::Settled(mention.id, Outcome::Posted(Purpose::Interrupted))];
            db.write(Durability::Synced, move |store| store.commit_inbox(agent, &settled)).await?;
        }
        Ok(())
    }

    fn successor_keys(&self, rotation: &Rotation) -> Result<Keys> {
        let Rotation { end, successor, attestation, sealed_key } = rotation;
        let owner = self.context.settings.owner;
        let is_owners = [end, successor].iter().all(|deed| deed.is_by(owner))
            && attestation.owner == owner
            && attestation.holds_for(successor.agent);
        let secret = unseal(self.link.keys(), owner, sealed_key).ok().map(SecretString::from);
        let keys = secret.and_then(|secret| Keys::parse(secret.expose_secret()).ok());
        keys.filter(|keys| is_owners && Key::of(keys) == successor.agent).ok_or_else(|| {
            Error::invalid("the new key, or a deed, is not the owner's", "run the command again")
        })
    }

    /// It has no fence, since it speaks after the assignment has ended.
    async fn link_of(&self, slot: &Slot) -> Result<Link> {
        self.link_as(self.context.vault.keys(slot.agent).await?, &slot.attestation).await
    }

    async fn link_as(&self, keys: Keys, attestation: &Attestation) -> Result<Link> {
        let link = Link::open(self.link.url().clone(), keys, Some(attestation.clone()));
        link.ready().await.map(|()| link)
    }
}

async fn until_relay_answers<T, F: Future<Output = Result<T>>>(
    attempt: impl Fn() -> F,
) -> Result<T> {
    loop {
        match attempt().await {
            Err(error) if error.kind == ErrorKind::Unavailable => tokio::time::sleep(RETRY).await,
            outcome => return outcome,
        }
    }
}

/// The agent's own home, with its sign-in, and those that it has with each MCP server.
fn move_homes(layout: &Layout, old: Key, new: Key) -> Result<()> {
    let rename = |from: &Path, to: &Path| match from.exists() {
        true => std::fs::rename(from, to).context(format_args!("cannot move {}", from.display())),
        false => Ok(()),
    };
    rename(&layout.home(old), &layout.home(new))?;
    let mut servers = layout.tools().read_dir().into_iter().flatten().flatten().map(|it| it.path());
    servers.try_for_each(|server| rename(&server.join(old.short()), &server.join(new.short())))
}
