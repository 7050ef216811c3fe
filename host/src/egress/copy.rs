//! Copies bytes both ways between a program and a server.

use std::future::pending;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// How long a server may be silent once the program has sent all. The program has then usually
/// gone, and a stuck server would keep one of its connections for ever.
const LAST_SILENCE: Duration = Duration::from_secs(60);
/// Bytes in one read. A connection that carries less never touches the rest of the memory.
const CHUNK: usize = 512 * 1024;

pub(super) async fn copy_both_ways(
    inside: impl AsyncRead + AsyncWrite,
    outside: impl AsyncRead + AsyncWrite,
) -> io::Result<()> {
    let (from_inside, to_inside) = split(inside);
    let (from_outside, to_outside) = split(outside);
    let all_sent = CancellationToken::new();
    let outward = async {
        copy(from_inside, to_outside, pending).await?;
        all_sent.cancel();
        Ok(())
    };
    let abandoned = || async {
        all_sent.cancelled().await;
        sleep(LAST_SILENCE).await;
    };
    tokio::try_join!(outward, copy(from_outside, to_inside, abandoned)).map(drop)
}

/// Until `from` ends, or a wait for it outlasts `patience`.
async fn copy<Wait: Future<Output = ()>>(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    patience: impl Fn() -> Wait,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(CHUNK);
    loop {
        buffer.clear();
        tokio::select! {
            biased;
            read = from.read_buf(&mut buffer) => read.map(drop)?,
            () = patience() => {}
        }
        if buffer.is_empty() {
            return to.shutdown().await;
        }
        to.write_all(&buffer).await?;
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_server_is_left_only_once_the_program_has_sent_all() {
        let (mut program, inside) = duplex(8);
        let (mut server, outside) = duplex(8);
        let mut copying = Box::pin(copy_both_ways(inside, outside));
        assert!(timeout(LAST_SILENCE * 10, &mut copying).await.is_err());
        program.shutdown().await.unwrap();
        assert!(timeout(LAST_SILENCE / 2, &mut copying).await.is_err());
        server.write_u8(7).await.unwrap();
        timeout(LAST_SILENCE * 2, copying).await.unwrap().unwrap();
        assert_eq!(program.read_u8().await.unwrap(), 7);
    }
}
