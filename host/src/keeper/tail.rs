//! The last that a program has written, for an error to show.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::io::{AsyncRead, AsyncReadExt};

const BYTES: usize = 2000;
const LINES: usize = 10;

/// The last lines of a stream.
#[derive(Clone, Default)]
pub struct Tail(Arc<Mutex<VecDeque<u8>>>);

impl Tail {
    /// Reads `stream` to its end.
    pub async fn follow(self, mut stream: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; BYTES];
        while let Ok(read @ 1..) = stream.read(&mut buffer).await {
            let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            kept.extend(&buffer[..read]);
            let surplus = kept.len().saturating_sub(BYTES);
            kept.drain(..surplus);
        }
    }

    /// The last lines that are not blank, oldest first.
    pub fn lines(&self) -> Vec<String> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(kept.make_contiguous());
        let mut lines: Vec<_> =
            text.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect();
        lines.split_off(lines.len().saturating_sub(LINES))
    }
}
