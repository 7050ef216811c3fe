//! What can stand between a client and a relay: a cable to cut, and TLS.

use std::net::SocketAddr;
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

/// A proxy on loopback. Its URL is known before its target, because the relay
/// behind it must be started with that URL.
pub struct Proxy {
    pub url: String,
    /// For `SSL_CERT_FILE`; empty without TLS.
    pub certificate: String,
    target: watch::Sender<Option<SocketAddr>>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn plain() -> Self {
        Self::start("ws://127.0.0.1", String::new(), None).await
    }

    pub async fn tls() -> Self {
        let made = rcgen::generate_simple_self_signed(["localhost".to_string()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        Self::start("wss://localhost", made.cert.pem(), Some(Arc::new(config).into())).await
    }

    /// Ends every connection, and sends new ones to `target`.
    pub fn plug(&self, target: SocketAddr) {
        self.target.send_replace(Some(target));
    }

    /// Ends every connection, and each new one until the next [`Self::plug`].
    pub fn cut(&self) {
        self.target.send_replace(None);
    }

    async fn start(origin: &str, certificate: String, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{origin}:{}", listener.local_addr().unwrap().port());
        let (target, plugged) = watch::channel(None);
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (tls, plugged) = (tls.clone(), plugged.clone());
                tokio::spawn(async move {
                    client.set_nodelay(true).ok()?;
                    match tls {
                        Some(tls) => forward(tls.accept(client).await.ok()?, plugged).await,
                        None => forward(client, plugged).await,
                    }
                });
            }
        });
        Self { url, certificate, target, _task: AbortOnDropHandle::new(task) }
    }
}

async fn forward(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    mut plugged: watch::Receiver<Option<SocketAddr>>,
) -> Option<()> {
    let target = (*plugged.borrow_and_update())?;
    let mut server = TcpStream::connect(target).await.ok()?;
    server.set_nodelay(true).ok()?;
    tokio::select! {
        biased;
        _ = plugged.changed() => None,
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => None,
    }
}
