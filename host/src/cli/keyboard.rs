//! Typed lines, for a command that waits for something else too.

use std::io::{BufRead, Read, stdin};

use tokio::sync::mpsc;

/// Bytes in a line: more than any message or pasted address.
const LINE_LIMIT: u64 = 64 * 1024;

/// Lines of standard input, from the first need on. A thread reads them, because a
/// read cannot be cancelled.
#[derive(Default)]
pub(super) struct Keyboard(Option<mpsc::Receiver<String>>);

impl Keyboard {
    /// Cancel-safe. None at the end of input.
    pub(super) async fn line(&mut self) -> Option<String> {
        let start = || {
            let (lines, typed) = mpsc::channel(1);
            std::thread::spawn(move || read_lines(&lines));
            typed
        };
        self.0.get_or_insert_with(start).recv().await
    }

    /// What was typed before a question is no answer to it.
    pub(super) fn discard(&mut self) {
        while self.0.as_mut().is_some_and(|typed| typed.try_recv().is_ok()) {}
    }
}

/// A line that is too long is the last, since it may never end. Whoever takes its start refuses that.
fn read_lines(lines: &mpsc::Sender<String>) -> Option<()> {
    loop {
        let mut line = Vec::new();
        stdin()
            .lock()
            .take(LINE_LIMIT)
            .read_until(b'\n', &mut line)
            .ok()
            .filter(|read| *read > 0)?;
        let text = String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into();
        lines.blocking_send(text).ok()?;
        line.ends_with(b"\n").then_some(())?;
    }
}
