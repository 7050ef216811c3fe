//! A drain of the service, as the commands that wait for one show it.

use indicatif::ProgressBar;

use super::Terminal;
use crate::model::agent::drain::DrainProgress;
use crate::service::Drained;

/// Writes a line whenever a turn waits for something new. On a terminal it also counts down.
pub(super) struct DrainView<'a> {
    terminal: &'a Terminal,
    spinner: Option<ProgressBar>,
    shown: Vec<String>,
}

impl<'a> DrainView<'a> {
    pub(super) fn new(terminal: &'a Terminal) -> Self {
        Self { terminal, spinner: None, shown: vec![] }
    }

    pub(super) fn show(&mut self, progress: &DrainProgress) {
        let terminal = self.terminal;
        let spinner = self.spinner.get_or_insert_with(|| {
            terminal.note(format!(
                "{}. Ctrl-C leaves the service running, and `beehive service stop` ends it now.",
                progress.headline()
            ));
            terminal.progress("")
        });
        spinner.set_message(progress.headline());
        let lines = progress.lines();
        for line in lines.iter().filter(|line| !self.shown.contains(line)) {
            spinner.suspend(|| terminal.note(format!("  {line}")));
        }
        self.shown = lines;
    }

    /// Names the agents whose turns did not end in time.
    pub(super) fn finish(self, drained: Option<&Drained>) {
        let terminal = self.terminal;
        drop(self);
        for agent in drained.iter().flat_map(|drained| &drained.interrupted) {
            terminal.note(format!(
                "The time ran out while {0} was at work: run `beehive agent why {0}`.",
                agent.name
            ));
        }
    }
}

impl Drop for DrainView<'_> {
    fn drop(&mut self) {
        self.spinner.take().inspect(ProgressBar::finish_and_clear);
    }
}
