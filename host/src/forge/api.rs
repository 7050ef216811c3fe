//! Requests to a forge over HTTP, with one credential.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, ETAG, HeaderValue, IF_NONE_MATCH, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::error::{ForgeError, ForgeResult};
use super::headers::{Paging, RateLimit};
use crate::model::catalog::forge::{Forge, ForgeKind};
use crate::model::text::line;
use crate::model::{Context, Error, Result, with_sources};
use crate::outgoing;
use crate::store::now;
use crate::task::blocking;

const DEADLINE: Duration = Duration::from_secs(30);
/// Bytes in one answer.
const ANSWER_LIMIT: usize = 8 << 20;
/// Bytes that are kept of the end of a log.
const LOG_LIMIT: usize = 256 << 10;
/// Pages that are read of one list.
const PAGES: usize = 10;
/// Bytes of answers that are kept for one credential, so that an unchanged one is not sent again.
const CACHE_LIMIT: usize = 8 << 20;

/// Whether someone waits for a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    Now,
    /// It is refused while the rate limit is near.
    Poll,
}

/// What all requests with one credential share. They go one at a time, as GitHub asks.
#[derive(Default)]
pub(super) struct Account(Mutex<AccountState>);

#[derive(Default)]
struct AccountState {
    client: Option<Client>,
    limit: RateLimit,
    /// Each answer with its `ETag`.
    cache: HashMap<Url, (HeaderValue, Answer)>,
    cached_bytes: usize,
}

#[derive(Clone)]
struct Answer {
    body: Arc<str>,
    paging: Paging,
    /// Where a redirection leads.
    location: Option<Url>,
}

/// How much of an answer is of use.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Json,
    /// Its end, or where it is to be had.
    Log,
}

pub(super) struct Api {
    pub(super) forge: Forge,
    pub(super) account: Arc<Account>,
    pub(super) token: SecretString,
    pub(super) urgency: Urgency,
}

/// `base` with more segments, each of which stays one whatever it holds.
pub(super) fn under<S: AsRef<str>>(base: &Url, segments: impl IntoIterator<Item = S>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub(super) fn with_query(mut url: Url, pairs: &[(&str, &str)]) -> Url {
    url.query_pairs_mut().extend_pairs(pairs);
    url
}

impl Api {
    /// What all the API's addresses begin with.
    pub(super) fn root(&self) -> Url {
        let mut root = self.forge.url.clone();
        let host = root.host_str().unwrap_or_default().to_owned();
        // A server of one's own has the API under a path, and GitHub's own under another name.
        let is_githubs = host == "github.com" || host.ends_with(".ghe.com");
        let version = match self.forge.kind {
            ForgeKind::Github
                if is_githubs && root.set_host(Some(&format!("api.{host}"))).is_ok() =>
            {
                return root;
            }
            ForgeKind::Github => "v3",
            ForgeKind::Gitlab => "v4",
            ForgeKind::Gitea | ForgeKind::Git => "v1",
        };
        under(&root, ["api", version])
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: Url) -> ForgeResult<T> {
        self.parse(&self.request(Method::GET, url, None, Wanted::Json).await?.body)
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Value,
    ) -> ForgeResult<T> {
        self.parse(&self.request(method, url, Some(body), Wanted::Json).await?.body)
    }

    pub(super) async fn list<T: DeserializeOwned>(&self, url: Url) -> ForgeResult<Vec<T>> {
        self.list_in(url, |page: Vec<T>| page).await
    }

    /// A list whose pages are objects, from which `items` takes the items.
    pub(super) async fn list_in<P: DeserializeOwned, T>(
        &self,
        url: Url,
        items: impl Fn(P) -> Vec<T>,
    ) -> ForgeResult<Vec<T>> {
        let is_gitea = self.forge.kind == ForgeKind::Gitea;
        let first =
            with_query(url, &[if is_gitea { ("limit", "50") } else { ("per_page", "100") }]);
        let (mut url, mut all) = (first.clone(), Vec::new());
        for number in 1..=PAGES {
            let answer = self.request(Method::GET, url.clone(), None, Wanted::Json).await?;
            let page = items(self.parse(&answer.body)?);
            let is_empty = page.is_empty();
            all.extend(page);
            match answer.paging {
                Paging { next: Some(query), .. } => url.set_query(Some(&query)),
                Paging { total: Some(total), .. } if total > all.len() as u64 && !is_empty => {
                    url = with_query(first.clone(), &[("page", &(number + 1).to_string())]);
                }
                _ => break,
            }
        }
        Ok(all)
    }

    /// The end of a log. GitHub keeps logs on another server, which is not sent the token.
    pub(super) async fn log(&self, url: Url) -> ForgeResult<String> {
        let answer = self.request(Method::GET, url.clone(), None, Wanted::Log).await?;
        let is_safe = |to: &Url| to.scheme() == "https" || to.origin() == url.origin();
        let Some(location) = answer.location.filter(is_safe) else {
            return Ok(answer.body.to_string());
        };
        let response = self.dispatch(client(&location).await?.get(location)).await?;
        let response = response.error_for_status().map_err(|error| self.unreachable(error))?;
        self.read(response, Wanted::Log).await
    }

    async fn request(
        &self,
        method: Method,
        url: Url,
        body: Option<Value>,
        wanted: Wanted,
    ) -> ForgeResult<Answer> {
        let mut state = self.account.0.lock().await;
        self.check_limit(&state.limit)?;
        let client = match &state.client {
            Some(client) => client.clone(),
            None => state.client.insert(client(&url).await?).clone(),
        };
        let is_cacheable = method == Method::GET && wanted == Wanted::Json;
        let known = state.cache.get(&url).filter(|_| is_cacheable).cloned();
        let mut request =
            client.request(method, url.clone()).bearer_auth(self.token.expose_secret());
        if self.forge.kind == ForgeKind::Github {
            request = request.header(ACCEPT, "application/vnd.github+json");
            request = request.header("x-github-api-version", "2022-11-28");
        }
        if let Some((etag, _)) = &known {
            request = request.header(IF_NONE_MATCH, etag);
        }
        if let Some(body) = &body {
            request = request.json(body);
        }
        let response = self.dispatch(request).await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = self.read(response, wanted).await?;
        if state.limit.note(status, &headers, &body, now()) {
            return Err(self.limited(state.limit.blocked_until));
        }
        let location = headers.get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
        let answer = match (status, known) {
            // A list may have grown by a page while this one stayed the same.
            (304, Some((_, known))) if Paging::of(&headers).next.is_some() => {
                return Ok(Answer { paging: Paging::of(&headers), ..known });
            }
            (304, Some((_, known))) => return Ok(known),
            (302, _) if wanted == Wanted::Log => Answer { location, ..Answer::of("", &headers) },
            (200..300, _) => Answer::of(&body, &headers),
            _ => return Err(ForgeError::answered(&self.forge.name, status, &body)),
        };
        if let Some(etag) = headers.get(ETAG).filter(|_| is_cacheable) {
            state.remember(url, etag.clone(), answer.clone());
        }
        Ok(answer)
    }

    async fn dispatch(&self, request: RequestBuilder) -> ForgeResult<Response> {
        request.timeout(DEADLINE).send().await.map_err(|error| self.unreachable(error))
    }

    /// The body, without the token if the forge repeats that.
    async fn read(&self, mut response: Response, wanted: Wanted) -> ForgeResult<String> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))? {
            body.extend_from_slice(&chunk);
            if wanted == Wanted::Log && body.len() > 2 * LOG_LIMIT {
                body.drain(..body.len() - LOG_LIMIT);
            } else if body.len() > ANSWER_LIMIT {
                return Err(self.malformed(&format!("it is over {} MiB", ANSWER_LIMIT >> 20)));
            }
        }
        Ok(String::from_utf8_lossy(&body).replace(self.token.expose_secret(), "[token]"))
    }

    fn parse<T: DeserializeOwned>(&self, body: &str) -> ForgeResult<T> {
        serde_json::from_str(body).map_err(|error| self.malformed(&error.to_string()))
    }

    fn check_limit(&self, limit: &RateLimit) -> ForgeResult<()> {
        let until = match self.urgency {
            Urgency::Now => limit.blocked_until,
            Urgency::Poll => limit.blocked_until.max(limit.no_polls_until),
        };
        if until > now() { Err(self.limited(until)) } else { Ok(()) }
    }

    fn limited(&self, until: u64) -> ForgeError {
        let message = format!("the rate limit of the forge `{}` is reached", self.forge.name);
        let time = jiff::Timestamp::from_second(until as i64).unwrap_or_default();
        Error::unavailable(message, format!("try again after {time}")).into()
    }

    /// A log's address has a secret in its query.
    fn unreachable(&self, error: reqwest::Error) -> ForgeError {
        let why = with_sources(&error.without_url());
        let message = format!("the forge `{}` cannot be reached: {why}", self.forge.name);
        Error::unavailable(message, "run `beehive forge list`, and check its URL").into()
    }

    fn malformed(&self, why: &str) -> ForgeError {
        let (name, why) = (&self.forge.name, line(why, 200));
        let message = format!("an answer of the forge `{name}` cannot be read: {why}");
        Error::unavailable(message, "run `beehive forge list`, and check its kind and URL").into()
    }
}

impl Answer {
    fn of(body: &str, headers: &reqwest::header::HeaderMap) -> Self {
        Self { body: body.into(), paging: Paging::of(headers), location: None }
    }
}

impl AccountState {
    /// A full cache begins again, which costs one whole answer for each address.
    fn remember(&mut self, url: Url, etag: HeaderValue, answer: Answer) {
        self.cached_bytes += answer.body.len() + url.as_str().len();
        self.cache.insert(url, (etag, answer));
        if self.cached_bytes > CACHE_LIMIT {
            self.cache = HashMap::new();
            self.cached_bytes = 0;
        }
    }
}

/// Making one reads the system's certificates.
async fn client(url: &Url) -> Result<Client> {
    let url = url.clone();
    blocking("making a client", move || {
        outgoing::client(&url)?.build().context("cannot make a client")
    })
    .await
}
