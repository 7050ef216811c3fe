//! Typed lines, for a command that waits for something else too.

use tokio::sync::mpsc;

/// Lines of standard input, from the first need on. A thread reads them, because a
/// read cannot be cancelled.
#[derive(Default)]
pub struct Keyboard(Option<mpsc::Receiver<String>>);

impl Keyboard {
    /// Cancel-safe. None at the end of input.
    pub async fn line(&mut self) -> Option<String> {
        let start = || {
            let (lines, typed) = mpsc::channel(1);
            std::thread::spawn(move || {
                std::io::stdin()
                    .lines()
                    .map_while(Result::ok)
                    .try_for_each(|line| lines.blocking_send(line))
            });
            typed
        };
        self.0.get_or_insert_with(start).recv().await
    }

    /// What was typed before a question is no answer to it.
    pub fn discard(&mut self) {
        while self.0.as_mut().is_some_and(|typed| typed.try_recv().is_ok()) {}
    }
}
