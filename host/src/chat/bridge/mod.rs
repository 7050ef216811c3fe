//! Lets Buzz's own `buzz-acp` drive an agent's conversations.
//!
//! It holds the agent's key, and is confined. What it takes for its agent is the
//! host, which opens every session through the usual gate and keeps the harness,
//! its token and the provider's key to itself.

mod cli;
mod facade;
mod keys;
mod wakes;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::cli::BuzzCli;
use self::facade::Facade;
use super::{Chat, card};
use crate::keeper::{Pipes, Tail};
use crate::model::agent::selection::Audience;
use crate::model::agent::status::State;
use crate::model::authority::assignment::Cursor;
use crate::model::catalog::limits::Limit;
use crate::model::catalog::tool_server::Bridge;
use crate::model::text::line;
use crate::model::{Error, ErrorKind, Key, Result, slot};
use crate::relay::{Link, LinkState, channels};
use crate::run::{ConfinedProcess, Pool, WorkerSockets};
use crate::store::{Durability, now};

/// Until `stop`. It fails when `buzz-acp` does.
pub(super) async fn serve(
    chat: Arc<Chat>,
    link: Link,
    pool: Arc<Pool>,
    stop: &CancellationToken,
) -> Result<()> {
    // Its answers settle nothing, so the built-in driver must never catch up on its time.
    let agent = chat.agent;
    let pass_over = || {
        let cursor = Cursor::starting(now());
        chat.context.db.write(Durability::Synced, move |store| store.begin_cursor(agent, cursor))
    };
    pass_over().await?;
    let driven = drive(chat.clone(), link, pool, stop).await;
    driven.and(pass_over().await)
}

async fn drive(
    chat: Arc<Chat>,
    link: Link,
    pool: Arc<Pool>,
    stop: &CancellationToken,
) -> Result<()> {
    let context = &chat.context;
    let audience = &pool.audience().await?;
    // The link reads the assignment first, and stays open to hear of a newer one.
    let preparing = async {
        link.ready().await?;
        let agent = chat.agent;
        let joined = channels::of(&link, agent).await?;
        match context.db.read(move |store| store.slot(agent)).await? {
            Some(slot) => {
                card::publish(&context.db, &link, &slot, Some((joined.as_slice(), audience))).await
            }
            None => Ok(()),
        }
    };
    if stop.run_until_cancelled(preparing).await.transpose()?.is_none() {
        return Ok(());
    }
    let bridge: Bridge = context.db.read(|store| store.require(&Bridge::only_name())).await?;
    let tracker = TaskTracker::new();
    let home = context.scratch()?;
    let mut sockets = WorkerSockets::new(context, &tracker)?;
    let cli = BuzzCli {
        is_open: *audience != Audience::Owner,
        context: context.clone(),
        link: link.clone(),
        program: bridge.cli,
        tracker: tracker.clone(),
    };
    let facade = Facade { chat: chat.clone(), pool: pool.clone(), cli };
    let socket = sockets.open(move |stream, closing| facade.clone().talk(stream, closing))?;
    // Its arguments are separated by commas, which the socket's own path may have.
    std::fs::write(home.path().join("agent.sh"), r#"exec "$BEEHIVE" pipe "$BEEHIVE_SOCKET""#)
        .map_err(|cause| Error::system(cause.to_string()))?;
    let limits = context.limits();
    // The host's own deadlines come first.
    let patience = limits.get(Limit::Turn) + limits.get(Limit::Startup) + 60;
    let mut settings = vec![
        ("BEEHIVE", context.binary.display().to_string()),
        ("BEEHIVE_SOCKET", socket.display().to_string()),
        ("BUZZ_RELAY_URL", link.url().to_string()),
        ("BUZZ_ACP_AGENT_COMMAND", "/bin/sh".into()),
        ("BUZZ_ACP_AGENT_ARGS", "agent.sh".into()),
        ("BUZZ_ACP_AGENT_OWNER", context.settings.owner.hex()),
        ("BUZZ_ACP_IDLE_TIMEOUT", patience.to_string()),
        ("BUZZ_ACP_MAX_TURN_DURATION", (patience + 60).to_string()),
        ("BUZZ_ACP_RESPOND_TO", audience.in_buzz().into()),
    ];
    if let Audience::Listed(people) = audience {
        let keys: Vec<_> = people.iter().map(Key::hex).collect();
        settings.push(("BUZZ_ACP_RESPOND_TO_ALLOWLIST", keys.join(",")));
    }
    let spec = ConfinedProcess::new(bridge.acp, [""; 0], home.path())
        .variables(keys::identity(&link))
        .variables(settings)
        .reading([context.binary.clone()])
        .connecting(&sockets.paths)
        // It talks to the relay itself.
        .on_host_network()
        .spec(context);
    let (keeper, Pipes { stdout, stderr, .. }) = context.launcher.spawn(spec).await?;
    chat.log("buzz-acp drives this run, under a keeper");
    let mut states = link.state();
    let watching = async {
        while states.changed().await.is_ok() {
            let reason = if let LinkState::Down(error) = &*states.borrow() {
                Some(error.clone())
            } else {
                None
            };
            // It would go on speaking over its own connection, where this link may not.
            if let Some(error) = reason.clone().filter(|it| it.kind == ErrorKind::Refused) {
                return error;
            }
            chat.health.send_modify(|health| {
                health.state = if reason.is_some() { State::Offline } else { State::Running };
                health.reason = reason;
            });
        }
        std::future::pending().await
    };
    let tail = Tail::default();
    let reading = async { tokio::join!(tail.clone().follow(stdout), tail.clone().follow(stderr)) };
    let ended = tokio::select! {
        () = stop.cancelled() => Ok(None),
        error = watching => Err(error),
        ended = async { tokio::join!(keeper.exited(), reading).0 } => Ok(Some(ended)),
    };
    drop(sockets);
    tracker.close();
    tokio::join!(keeper.stop(), tracker.wait());
    match ended? {
        Some(exit) if exit.success() => {
            // The owner's `!shutdown`.
            let _ = chat.slot.send(slot::SlotInput::Ended(pool.run.id, None));
            stop.cancelled().await;
            Ok(())
        }
        Some(exit) => {
            let last: Vec<_> = tail.lines().into_iter().rev().collect();
            let said = line(&keys::redact(&link, &last.join(" ← ")), 1000);
            Err(Error::unavailable(
                format!("buzz-acp {exit}, after writing: {said}"),
                "run `beehive driver list`",
            ))
        }
        None => Ok(()),
    }
}
