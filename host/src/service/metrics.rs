//! The host's metrics, in Prometheus's text format. They are gathered when asked for, so a host
//! that nobody scrapes does no work for them.

use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::VariantArray;

use super::alerts::state_disk;
use crate::control::Control;
use crate::model::agent::outcome::Ending;
use crate::model::agent::status::Summary;
use crate::model::catalog::limits::Limit;
use crate::model::money::Spend;
use crate::model::{Context, Key, ModelId, Name, Result, Seconds};
use crate::relay::LinkState;
use crate::run::EndingCounts;
use crate::store::Store;

type Labels = Vec<(&'static str, String)>;

/// `started` is when the service did.
pub(super) async fn gather(control: &Control, started: Seconds) -> Result<String> {
    let context = &control.context;
    let agents = control.summaries().await;
    let read = |store: &Store| Ok((store.unsent_owner_notices()?, store.spend_by_model()?));
    let (unsent, spends) = context.db.read(read).await?;
    let mut metrics = Metrics(Registry::with_prefix("beehive"));

    let version = env!("CARGO_PKG_VERSION").to_owned();
    let identity = vec![("host", control.host.name.to_string()), ("version", version)];
    metrics.gauge("host_info", "The host's name and version", [(identity, 1)]);
    let is_connected = *control.link.state().borrow() == LinkState::Connected;
    let disk = state_disk(context).await;
    for (name, help, value) in [
        ("start_time_seconds", "When the service started", Some(started)),
        (
            "relay_connected",
            "Whether the host is signed in to its relay",
            Some(is_connected.into()),
        ),
        ("workers_limit", "The setting `workers`", Some(context.limits().get(Limit::Workers))),
        ("unsent_notices", "DMs for the owner that the relay does not have yet", Some(unsent)),
        ("disk_free_bytes", "Free on the state folder's disk", disk.map(|disk| disk.free)),
        ("disk_size_bytes", "The size of the state folder's disk", disk.map(|disk| disk.size)),
    ] {
        metrics.gauge(name, help, value.map(|value| (vec![], value)));
    }
    metrics.add_agents(&agents, &context.endings);
    metrics.add_spending(&spends);

    let mut text = String::new();
    prometheus_text::encode(&mut text, &metrics.0).context("cannot encode the metrics")?;
    Ok(text)
}

struct Metrics(Registry);

impl Metrics {
    fn add_agents(&mut self, agents: &[Summary], endings: &EndingCounts) {
        let of = |agent: &Summary| vec![("agent", agent.name.to_string())];
        let with =
            |agent: &Summary, label, value: String| [of(agent), vec![(label, value)]].concat();
        let states = agents.iter().map(|it| (with(it, "state", it.state.to_string()), 1));
        self.gauge("agent_state", "1 for the state that an agent is in", states);
        let troubles = agents
            .iter()
            .filter_map(|it| Some((with(it, "kind", it.trouble()?.kind.to_string()), 1)));
        self.gauge("agent_trouble", "1 while an agent cannot work, with the cause", troubles);
        let each = |count: fn(&Summary) -> usize| {
            agents.iter().map(move |agent| (of(agent), count(agent) as u64))
        };
        self.gauge("agent_workers", "Harness processes", each(|it| it.workers));
        self.gauge(
            "agent_unsettled_mentions",
            "Mentions with no outcome yet",
            each(|it| it.waiting),
        );
        self.gauge(
            "agent_pending_approvals",
            "Turns that wait for the owner",
            each(|it| it.approvals),
        );
        // With the zeros, since Prometheus sees no increase in a series' first value.
        let ended =
            agents.iter().flat_map(|agent| Ending::VARIANTS.iter().map(move |it| (agent, *it)));
        let count = |agent: Key, ending| endings.count(agent, ending) as f64;
        let ended =
            ended.map(|(agent, it)| (with(agent, "outcome", it.to_string()), count(agent.key, it)));
        self.counter("mentions", "Mentions that were settled since the service started", ended);
    }

    fn add_spending(&mut self, spends: &[(Name, ModelId, Spend)]) {
        let each = |kind: Option<&'static str>, amount: fn(&Spend) -> f64| {
            spends.iter().map(move |(agent, model, spend)| {
                let mut labels = vec![("agent", agent.to_string()), ("model", model.to_string())];
                labels.extend(kind.map(|kind| ("kind", kind.to_owned())));
                (labels, amount(spend))
            })
        };
        self.counter("model_requests", "Requests to models", each(None, |it| it.requests as f64));
        let tokens =
            each(Some("input"), |it| it.tokens.input.saturating_sub(it.tokens.cached) as f64)
                .chain(each(Some("cached"), |it| it.tokens.cached as f64))
                .chain(each(Some("output"), |it| it.tokens.output as f64));
        self.counter("model_tokens", "Tokens; `input` is without `cached`", tokens);
        let dollars =
            each(None, |it| it.cost.dollars.unwrap_or_default().billionths() as f64 / 1e9);
        self.counter(
            "model_cost_dollars",
            "The cost of the requests whose price is known",
            dollars,
        );
    }

    fn gauge(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Gauge<u64, AtomicU64>>::default();
        for (labels, value) in samples {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }

    fn counter(&mut self, name: &str, help: &str, samples: impl Iterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (labels, value) in samples {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }
}
