//! The programs that a launch starts.

use tokio::sync::Mutex;

use super::Finder;
use super::error::LocateError;
use super::installation::Installation;
use super::managed::ManagedFolder;
use super::memory::LastSurvey;
use super::search::ExtraFolders;
use crate::contract::ResolvedHarness;
use crate::keeper::Launcher;

use crate::store::{AsyncStore, Durability, Layout};
use crate::task::blocking;

/// What the last survey found, if that is unchanged, and otherwise what a new one finds.
pub async fn locate(
    layout: &Layout,
    db: &AsyncStore,
    launcher: &Launcher,
    resolved: &ResolvedHarness,
) -> Result<Installation, LocateError> {
    /// Agents that start together probe and hash once.
    static LOOKING: Mutex<()> = Mutex::const_new(());

    let unchanged = last_survey(db, resolved).await?.if_unchanged(layout, resolved);
    if let Some(installation) = unchanged.filter(Installation::is_hashed) {
        return Ok(installation);
    }
    let _alone = LOOKING.lock().await;
    let last = last_survey(db, resolved).await?;
    let (installation, is_provisional) = match last.if_unchanged(layout, resolved) {
        Some(installation) if installation.is_hashed() => return Ok(installation),
        Some(installation) => (installation, false),
        None => {
            // A service's PATH may be another than the terminal's, whose finds therefore come first.
            let extra = ExtraFolders { before: last.folders(layout), after: Vec::new() };
            let managed = ManagedFolder::of(layout, &resolved.harness.id).current();
            let survey =
                Finder::new(layout, launcher).examine(resolved, managed, &extra, &last).await;
            let is_provisional = survey.is_provisional;
            (survey.into_installation(&resolved.harness.id)?, is_provisional)
        }
    };
    let hashed = blocking("hashing a program", || installation.hashed()).await;
    let installation = hashed.map_err(LocateError::Passing)?;
    if !is_provisional {
        remember(db, resolved, installation.clone()).await;
    }
    Ok(installation)
}

async fn last_survey(
    db: &AsyncStore,
    resolved: &ResolvedHarness,
) -> Result<LastSurvey, LocateError> {
    let id = resolved.harness.id.clone();
    db.read(move |store| LastSurvey::read(store, &id)).await.map_err(LocateError::Passing)
}

/// A failure costs only another probe, so the launch goes on.
async fn remember(db: &AsyncStore, resolved: &ResolvedHarness, installation: Installation) {
    let id = resolved.harness.id.clone();
    let record = LastSurvey::available(resolved, installation);
    if let Err(error) = db.write(Durability::Lazy, move |store| record.write(store, &id)).await {
        tracing::warn!("cannot remember where `{}` is: {}", resolved.harness.id, error.message);
    }
}
