//! Taking the terminal over, and giving it back however the program ends.

use std::io::stdout;

use ratatui::DefaultTerminal;
use ratatui::crossterm::cursor::Show;
use ratatui::crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
};
use ratatui::crossterm::execute;

use crate::model::{Context, Result};

/// What Rust itself exits with after a panic.
const PANICKED: i32 = 101;

/// The terminal in raw mode on its alternate screen, until this is dropped.
pub struct FullScreen {
    pub(super) terminal: DefaultTerminal,
}

impl FullScreen {
    pub fn begin() -> Result<Self> {
        let terminal = ratatui::try_init().context("cannot use this terminal")?;
        let full_screen = Self { terminal };
        // Ratatui's hook leaves the screen, and then reports.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            release_input();
            report(panic);
            // The other threads must not go on drawing.
            std::process::exit(PANICKED);
        }));
        execute!(stdout(), EnableBracketedPaste, EnableMouseCapture)
            .context("cannot use this terminal")?;
        Ok(full_screen)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        release_input();
        ratatui::restore();
    }
}

fn release_input() {
    // A terminal that has gone needs nothing.
    let _ = execute!(stdout(), DisableMouseCapture, DisableBracketedPaste, Show);
}
