//! Keeps up with the channels that an agent is in, and with its published profile.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use nostr::EventId;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::view::WorkspaceView;
use super::{Chat, card, shared_wake_time};
use crate::model::Result;
use crate::model::authority::command::Card;
use crate::model::catalog::limits::Limit;
use crate::model::inbox::JoinedChannels;
use crate::relay::{LinkState, Subscription, SubscriptionItem, channels};
use crate::task;

const RETRY: Duration = Duration::from_secs(5);
/// How long a listing waits for the agent's profile to be published. Buzz may hold that back for a
/// minute, when a new channel's answers would get through.
const CARD_WAIT: Duration = Duration::from_secs(2);
/// Rechecks in a row that may leave channels' names and people's profiles unread.
const BRIEF_RECHECKS: u32 = 4;

/// Lists the channels after every connection, when the relay tells of a change, and at each recheck.
pub(super) struct MembershipWatch {
    chat: Arc<Chat>,
    view: WorkspaceView,
    /// The relay's notices of changes. None once it has closed the subscription.
    notices: Option<Subscription>,
    link_state: watch::Receiver<LinkState>,
    list_again: Arc<Notify>,
    /// None before the first connection.
    recheck_at: Option<Instant>,
    /// The member lists and the card that the channels and profiles were last read under.
    basis: (Vec<EventId>, Option<Card>),
    brief_rechecks_left: u32,
    has_reported_card: bool,
    /// The latest publishing of the profile, which may outlast its listing.
    publishing: Option<AbortOnDropHandle<Option<Result<()>>>>,
}

impl MembershipWatch {
    pub(super) fn new(chat: Arc<Chat>, view: WorkspaceView, list_again: Arc<Notify>) -> Self {
        Self {
            notices: Some(view.link.subscribe(channels::changes(chat.agent).limit(0))),
            link_state: view.link.state(),
            chat,
            view,
            list_again,
            recheck_at: None,
            basis: Default::default(),
            brief_rechecks_left: 0,
            has_reported_card: false,
            publishing: None,
        }
    }

    /// Waits until there is cause to list the channels, and lists them.
    pub(super) async fn next(&mut self) -> Result<JoinedChannels> {
        let is_recheck = self.wait().await;
        // Boxed, so that an idle agent does not hold a listing's memory.
        let listed = Box::pin(self.list(is_recheck)).await;
        let recheck = self.chat.context.limits().time(Limit::Recheck);
        let next = match listed {
            Ok(()) => shared_wake_time(recheck.mul_f64(rand::random_range(0.8..1.0))),
            Err(_) => Instant::now() + RETRY,
        };
        // Notices must not put the recheck off for ever.
        self.recheck_at = self.recheck_at.filter(|at| !is_recheck && *at < next).or(Some(next));
        listed.map(|()| JoinedChannels {
            channels: self.view.channels(),
            venues: self.view.venues(),
            display_name: self.view.profiles.get(self.chat.agent).name,
            is_recheck,
        })
    }

    /// Returns when a recheck is due. A shorter `recheck` setting counts at once.
    async fn until_recheck(chat: &Chat, recheck_at: &mut Option<Instant>) {
        let Some(at) = recheck_at else { return std::future::pending().await };
        let mut catalog = chat.context.catalog.changes();
        loop {
            *at = (*at).min(Instant::now() + chat.context.limits().time(Limit::Recheck));
            tokio::select! {
                () = sleep_until(*at) => return,
                Ok(()) = catalog.changed() => {}
            }
        }
    }

    /// Returns whether it is time for a recheck.
    async fn wait(&mut self) -> bool {
        let has_notices = self.notices.is_some();
        tokio::select! {
            Some(mut heard) = async { Some(self.notices.as_mut()?.next().await) } => {
                // One listing covers a burst of notices.
                while let Some(SubscriptionItem::Event(_) | SubscriptionItem::Live) = heard {
                    let waiting = self.notices.as_mut().and_then(|it| it.next().now_or_never());
                    let Some(next) = waiting else { return false };
                    heard = next;
                }
                self.notices = None;
                false
            }
            // Otherwise the subscription tells of each new connection.
            Ok(()) = self.link_state.changed(), if !has_notices => false,
            () = self.list_again.notified() => false,
            () = Self::until_recheck(&self.chat, &mut self.recheck_at) => {
                let notices = channels::changes(self.chat.agent).limit(0);
                self.notices.get_or_insert_with(|| self.view.link.subscribe(notices));
                true
            }
        }
    }

    /// Reads the member lists, and the rest only when they have changed or it is time.
    async fn list(&mut self, is_recheck: bool) -> Result<()> {
        let (db, agent) = (&self.chat.context.db, self.chat.agent);
        let WorkspaceView { link, profiles, .. } = &self.view;
        let rosters = channels::rosters(link, agent).await?;
        let ids = rosters.values().map(|roster| roster.id).collect();
        let basis = (ids, Some(self.chat.card.borrow().clone()));
        if is_recheck && self.brief_rechecks_left > 0 && self.basis == basis {
            self.brief_rechecks_left -= 1;
            return Ok(());
        }
        let joined = channels::described(link, &rosters).await?;
        let mut brief_rechecks = BRIEF_RECHECKS;
        if let Some(slot) = db.read(move |store| store.slot(agent)).await? {
            let (db, link, joined) = (db.clone(), link.clone(), joined.clone());
            let audience = self.chat.audience(&slot);
            let publishing = async move {
                card::publish(&db, &link, &slot, Some((joined.as_slice(), &audience))).await
            };
            let publishing =
                AbortOnDropHandle::new(task::spawn("publishing a profile", publishing));
            let published = timeout(CARD_WAIT, self.publishing.insert(publishing)).await;
            if !matches!(published, Ok(Ok(Some(Ok(()))))) {
                brief_rechecks = 0;
            }
            if let Ok(Ok(Some(Err(error)))) = published
                && !std::mem::replace(&mut self.has_reported_card, true)
            {
                self.chat.log(format!("cannot publish the agent's profile: {error}"));
            }
        }
        // The owner can rename the agent at any time.
        let closest = [agent, self.chat.context.settings.owner];
        closest.iter().for_each(|key| profiles.expire(*key));
        profiles.refresh(link, closest).await?;
        self.view.set_channels(joined);
        self.basis = basis;
        self.brief_rechecks_left = brief_rechecks;
        Ok(())
    }
}
