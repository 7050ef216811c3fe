//! Reads the assignments that a relay has.

use nostr::{Event, Filter, Kind};

use super::link::Link;
use super::types::RequestError;
use crate::model::Key;
use crate::model::authority::assignment::Assignment;

/// The highest of each agent. `filter` is one of [`Assignment`]'s.
pub async fn highest(
    link: &Link,
    owner: Key,
    filter: Filter,
) -> Result<Vec<Assignment>, RequestError> {
    let records = records(link, filter).await?;
    let found = records.iter().filter_map(|record| Assignment::read(record, owner));
    Ok(Assignment::highest(found).into_values().collect())
}

/// The records that `filter` asks for, after those that 0.1.0 left in their place.
pub async fn records(link: &Link, filter: Filter) -> Result<Vec<Event>, RequestError> {
    let (earlier, current) =
        tokio::try_join!(of_format_1(link, filter.clone()), link.query_all(filter))?;
    Ok(earlier.into_iter().chain(current).collect())
}

/// They are kind 30078, which a relay may show only to their author.
async fn of_format_1(link: &Link, filter: Filter) -> Result<Vec<Event>, RequestError> {
    let all = Filter { kinds: None, ..filter }.kind(Kind::ApplicationSpecificData);
    for filter in [all.clone(), all.author(link.key().0)] {
        match link.query_all(filter).await {
            Err(RequestError::Rejected(_)) => {}
            read => return read,
        }
    }
    Ok(Vec::new())
}
