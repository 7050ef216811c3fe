//! Reads what a program sends to its proxy: `CONNECT`, or plain HTTP with a whole URL.

use std::convert::Infallible;
use std::num::NonZeroU16;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode, Uri, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::model::catalog::network::Destination;

/// Bytes in a request's head, and the time for it to arrive.
const HEAD_LIMIT: usize = 64 * 1024;
const HEAD_DEADLINE: Duration = Duration::from_secs(60);

/// These are about one connection, and are not passed on to the next.
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

/// Serves one connection. `answer` gets each well-formed request with its destination, and in
/// a form that names no other host: its URL and its `Host` are written anew.
pub async fn serve_requests<Answering>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    answer: impl Fn(Destination, Request<Incoming>) -> Answering,
) where
    Answering: Future<Output = Response>,
{
    let service = service_fn(|mut request: Request<Incoming>| {
        let answering = rewrite(&mut request).map(|destination| answer(destination, request));
        async move {
            Ok::<Response<Body>, Infallible>(match answering {
                Some(answering) => answering.await,
                None => plain_response(
                    StatusCode::BAD_REQUEST,
                    "Beehive's proxy takes `CONNECT HOST:PORT`, or a request for a whole `http://` URL, but no TRACE.",
                ),
            })
        }
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_DEADLINE)
        .max_header_size(HEAD_LIMIT)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    // The program has been told what was wrong with its request, or has gone away.
    let _ = connection.await;
}

fn rewrite(request: &mut Request<Incoming>) -> Option<Destination> {
    let is_tunnel = request.method() == Method::CONNECT;
    // The operator's proxy would answer it with the request, which has its password.
    if request.method().as_str().eq_ignore_ascii_case("TRACE") {
        return None;
    }
    let uri = request.uri();
    let authority = uri.authority()?;
    // `Uri::port` takes a port that is out of range for none.
    let port = authority.as_str().strip_prefix(authority.host())?;
    let port = match (is_tunnel, uri.scheme_str(), port) {
        (false, Some("http"), "") => 80,
        (false, Some("http"), _) | (true, None, _) => {
            port.strip_prefix(':')?.parse::<NonZeroU16>().ok()?.get()
        }
        _ => return None,
    };
    let destination = Destination { host: authority.host().parse().ok()?, port };
    let is_implied = port == 80 && !is_tunnel;
    let host = if is_implied { destination.host.to_string() } else { destination.to_string() };
    let target = match uri.query() {
        _ if is_tunnel => host.clone(),
        Some(query) => format!("http://{host}{}?{query}", uri.path()),
        None => format!("http://{host}{}", uri.path()),
    };
    *request.uri_mut() = Uri::try_from(target).ok()?;
    *request.version_mut() = Version::HTTP_11;
    remove_hop_headers(request.headers_mut());
    request.headers_mut().insert(header::HOST, HeaderValue::try_from(host).ok()?);
    Some(destination)
}

pub(super) fn remove_hop_headers(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let named: Vec<_> =
        lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}

/// An answer of the proxy's own.
pub(super) fn plain_response(status: StatusCode, text: &str) -> Response {
    (status, [(header::CONNECTION, "close")], format!("{text}\n")).into_response()
}
