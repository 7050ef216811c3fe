//! `buzz-backend-beehive`: one request from Buzz Desktop on standard input, and one answer.

use std::io::{IsTerminal, Read, Write, stdin, stdout};
use std::path::Path;

use serde_json::json;

use crate::client::answer_desktop;
use crate::model::{Context, Error, Result};
use crate::store::Layout;

const REQUEST_LIMIT: usize = 4 << 20;

/// Desktop may run a copy under a name of its own, so any name but Beehive's counts.
pub(super) fn is_invoked() -> bool {
    let words: Vec<_> = std::env::args_os().collect();
    matches!(&words[..], [program] if Path::new(program).file_name() != Some("beehive".as_ref()))
        && !stdin().is_terminal()
}

/// A refusal is an answer too, which Desktop shows as it is.
pub(super) async fn run(layout: Layout) -> Result<()> {
    let mut request = Vec::new();
    stdin()
        .take(REQUEST_LIMIT as u64 + 1)
        .read_to_end(&mut request)
        .context("cannot read the request")?;
    let answer = if request.len() > REQUEST_LIMIT {
        Err(Error::invalid(
            format!("the request is over {REQUEST_LIMIT} bytes"),
            "shorten the agent's settings, and deploy it again",
        ))
    } else {
        answer_desktop(layout, &request).await
    };
    let answer = answer.unwrap_or_else(|error| json!({ "ok": false, "error": error.to_string() }));
    writeln!(stdout(), "{answer}").context("cannot answer")
}
