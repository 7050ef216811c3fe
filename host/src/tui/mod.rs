//! The full-screen interface.
//!
//! [`state`] takes events and returns requests, [`view`] draws it, and `work`
//! carries the requests out with the client. This file only connects them.

pub mod state;
mod terminal;
pub mod view;
mod work;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use ratatui::crossterm::event::{self, MouseEventKind};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::{LocalSet, spawn_blocking};

use self::state::{App, AppEvent, WorkRequest};
pub use self::terminal::FullScreen;
use crate::model::{Context, Result};
use crate::store::Layout;

/// A step of the spinner.
const TICK: Duration = Duration::from_millis(120);
/// Events that are taken in before the screen is drawn again.
const BURST: usize = 256;

/// Returns when the user quits. The service runs on.
pub async fn run(layout: Layout) -> Result<()> {
    let mut terminated = signal(SignalKind::terminate()).context("cannot listen for signals")?;
    let full_screen = FullScreen::begin()?;
    let (events, inbox) = mpsc::channel();
    let (requests, pending) = unbounded_channel();
    let keyboard = events.clone();
    std::thread::spawn(move || {
        while let Ok(input) = event::read() {
            let is_hover =
                matches!(input, event::Event::Mouse(it) if it.kind == MouseEventKind::Moved);
            if !is_hover && keyboard.send(AppEvent::Input(input)).is_err() {
                return;
            }
        }
        let _ = keyboard.send(AppEvent::Closed);
    });
    // On a thread of its own, so that no work of the client's delays a key.
    let screen = spawn_blocking(move || show(full_screen, &inbox, &requests));
    let tasks = LocalSet::new();
    tokio::select! {
        () = tasks.run_until(work::serve(layout, pending, events.clone())) => {}
        _ = terminated.recv() => drop(events.send(AppEvent::Closed)),
    }
    screen.await.context("the screen failed")?
}

fn show(
    mut full_screen: FullScreen,
    inbox: &Receiver<AppEvent>,
    requests: &UnboundedSender<WorkRequest>,
) -> Result<()> {
    let colours = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut app = App::new(colours, jiff::tz::TimeZone::system());
    while !app.has_quit {
        full_screen.terminal.draw(|frame| view::draw(&mut app, frame)).context("cannot draw")?;
        let first = match inbox.recv_timeout(if app.is_busy() { TICK } else { Duration::MAX }) {
            Ok(event) => event,
            Err(RecvTimeoutError::Timeout) => AppEvent::Tick,
            Err(RecvTimeoutError::Disconnected) => AppEvent::Closed,
        };
        for event in std::iter::once(first).chain(inbox.try_iter().take(BURST)) {
            for request in app.handle(event) {
                // The work ends first only when the process is told to end.
                let _ = requests.send(request);
            }
        }
    }
    Ok(())
}
