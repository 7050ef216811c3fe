//! Copies bytes both ways between a program and a server.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy_buf, split};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// How long a server may be silent once the program has sent all. The program has then usually
/// gone, and a stuck server would keep one of its connections for ever.
const LAST_SILENCE: Duration = Duration::from_secs(60);
/// Bytes in one read. A connection that carries less never touches the rest of the memory.
const CHUNK: usize = 128 * 1024;

pub(super) async fn copy_both_ways(
    inside: impl AsyncRead + AsyncWrite,
    outside: impl AsyncRead + AsyncWrite,
) -> io::Result<()> {
    let (from_inside, mut to_inside) = split(inside);
    let (mut from_outside, mut to_outside) = split(outside);
    let all_sent = CancellationToken::new();
    let outward = async {
        copy_buf(&mut BufReader::with_capacity(CHUNK, from_inside), &mut to_outside).await?;
        all_sent.cancel();
        to_outside.shutdown().await
    };
    let inward = async {
        let mut buffer = vec![0; CHUNK];
        loop {
            let abandoned = async {
                all_sent.cancelled().await;
                sleep(LAST_SILENCE).await;
            };
            let read = tokio::select! {
                read = from_outside.read(&mut buffer) => read?,
                () = abandoned => 0,
            };
            if read == 0 {
                return to_inside.shutdown().await;
            }
            to_inside.write_all(&buffer[..read]).await?;
        }
    };
    tokio::try_join!(outward, inward).map(drop)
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
