//! Whether the host, or one agent, is draining: waiting for its turns to end, so that it can stop.

use tokio::sync::watch;
use tokio::time::Instant;

/// The deadline of each drain that is under way. Several commands can ask for one at once.
#[derive(Default)]
pub struct Drains(watch::Sender<Vec<Instant>>);

/// No turn begins on the host until this is dropped.
pub struct DrainGuard<'a> {
    drains: &'a Drains,
    deadline: Instant,
}

/// Follows the earliest deadline.
pub struct DrainWatch(watch::Receiver<Vec<Instant>>);

impl Drains {
    pub fn begin(&self, deadline: Instant) -> DrainGuard<'_> {
        self.begin_for_good(deadline);
        DrainGuard { drains: self, deadline }
    }

    /// One that cannot be called off.
    pub fn begin_for_good(&self, deadline: Instant) {
        self.0.send_modify(|deadlines| deadlines.push(deadline));
    }

    pub fn watch(&self) -> DrainWatch {
        DrainWatch(self.0.subscribe())
    }
}

impl DrainWatch {
    /// The seconds until the host stops. None unless it is draining.
    pub fn time_left(&mut self) -> Option<u64> {
        let deadline = self.0.borrow_and_update().iter().min().copied()?;
        Some(deadline.saturating_duration_since(Instant::now()).as_secs_f64().ceil() as u64)
    }

    /// The same, once a drain has begun or been called off. Cancel-safe.
    pub async fn changed(&mut self) -> Option<u64> {
        if self.0.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.time_left()
    }
}

impl Drop for DrainGuard<'_> {
    fn drop(&mut self) {
        self.drains.0.send_modify(|deadlines| {
            if let Some(at) = deadlines.iter().position(|it| *it == self.deadline) {
                deadlines.swap_remove(at);
            }
        });
    }
}
