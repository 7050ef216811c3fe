//! What a forge's headers say about further pages and about its rate limit.

use reqwest::header::{HeaderMap, LINK};
use url::Url;

use crate::model::Seconds;

/// The wait after a refusal that names no time, as GitHub asks. It doubles with each further one.
const FIRST_PAUSE: Seconds = 60;
/// No window of a forge's is longer, so a later time comes from a wrong clock.
const LONGEST_PAUSE: Seconds = 3600;
/// Polling leaves one part in so many of the limit to the operator and to agents' tools.
const RESERVE: u64 = 5;

/// When one credential may be used again.
#[derive(Default)]
pub struct RateLimit {
    pub blocked_until: Seconds,
    pub no_polls_until: Seconds,
    /// Refusals in a row.
    refusals: u32,
}

impl RateLimit {
    /// Takes note of an answer, and returns whether it is a refusal for the limit's sake.
    pub fn note(&mut self, status: u16, headers: &HeaderMap, body: &str, now: Seconds) -> bool {
        // GitHub's names begin with `x-`, and GitLab's do not.
        let stated = |name: &str| {
            let name = format!("x-ratelimit-{name}");
            number(headers, &name).or(number(headers, &name[2..]))
        };
        let bounded = |time: Seconds| time.min(now + LONGEST_PAUSE);
        let (remaining, reset) = (stated("remaining"), stated("reset").map(bounded));
        let spent_until = reset.filter(|reset| remaining == Some(0) && *reset > now);
        let retry_at = number(headers, "retry-after").map(|wait| bounded(now.saturating_add(wait)));
        let is_refusal = status == 429
            || status == 403
                && (remaining == Some(0) || retry_at.is_some() || body.contains("rate limit"));
        let unstated = bounded(now + (FIRST_PAUSE << self.refusals.min(8)));
        self.refusals = if is_refusal { self.refusals + 1 } else { 0 };
        self.blocked_until =
            retry_at.max(spent_until).or(is_refusal.then_some(unstated)).unwrap_or(0);
        let is_low = remaining.zip(stated("limit")).is_some_and(|(left, all)| left < all / RESERVE);
        let interval =
            number(headers, "x-poll-interval").map(|wait| bounded(now.saturating_add(wait)));
        self.no_polls_until = reset.filter(|_| is_low).max(interval).unwrap_or(0);
        is_refusal
    }
}

/// What an answer says of the pages after it.
#[derive(Clone, Default)]
pub struct Paging {
    /// The query of the next page's link. Only that is used, so the token goes nowhere else.
    pub next: Option<String>,
    /// The items on all pages. Gitea gives this and no link for some lists.
    pub total: Option<u64>,
}

impl Paging {
    pub fn of(headers: &HeaderMap) -> Self {
        let links = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
        let next = links.flat_map(|links| links.split('<')).find_map(|link| {
            let (url, parameters) = link.split_once('>')?;
            let url = Url::parse(url).ok().filter(|_| parameters.contains("rel=\"next\""))?;
            url.query().map(Into::into)
        });
        Self { next, total: number(headers, "x-total-count") }
    }
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}
