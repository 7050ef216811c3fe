//! Decides what a host tells its owner of trouble: once when it has lasted, and once when it is over.
//!
//! An *incident* is one trouble, and the agents that have met it. Its driver shows the machine every
//! agent and the disk at short intervals, and stores the machine together with the text that a step
//! gives. So a restart repeats nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::agent::fitness::{Fitness, Trouble, TroubleKind};
use super::agent::status::{State, Summary};
use super::catalog::limits::{Limit, Limits};
use super::disk_space::DiskSpace;
use super::text::{line, list};
use super::{Key, Name, Seconds};

/// Incidents that one message describes, and agents that it names in one sentence.
const DESCRIBED: usize = 10;
const NAMED: usize = 20;
/// Characters that are shown of an error's message, and of its hint.
const ERROR_LIMIT: usize = 600;

/// The incidents of one host that are not over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Incidents {
    open: Vec<Incident>,
    /// When the owner was last told of any.
    last_told: Option<Seconds>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Incident {
    trouble: Trouble,
    /// Empty for the disk.
    agents: BTreeMap<Key, Name>,
    began: Seconds,
    is_told: bool,
    /// When it was first seen to be over, unless it has come back since.
    calm_since: Option<Seconds>,
}

/// What one look shows of an incident. Of its agents' signs, the last in this order counts.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Sign {
    /// Its agents cannot work for another reason, or the disk has only a little more room.
    Unclear,
    /// No turn has shown whether the cause is still there.
    Untried,
    /// An agent runs, and the cause is one that would show without a turn, or has had its time.
    Quiet,
    /// A turn has got past it, or the disk has room.
    Over,
    Present,
}

impl Incidents {
    /// Takes in how things are, and returns what the owner is to be told now.
    pub fn step(
        &mut self,
        agents: &[Summary],
        disk: Option<DiskSpace>,
        limits: &Limits,
        now: Seconds,
    ) -> Option<String> {
        // One that the owner has stopped, moved or removed leaves its incidents without a word.
        let is_wanted = |agent: &&Summary| {
            !matches!(agent.state, State::Stopped | State::Standby) || agent.trouble().is_some()
        };
        let agents: BTreeMap<_, _> =
            agents.iter().filter(is_wanted).map(|it| (it.key, it)).collect();
        let shortage = disk.and_then(DiskSpace::shortage);
        if let Some(error) = shortage.clone() {
            self.note(None, Trouble::new(TroubleKind::Disk, error), now);
        }
        for agent in agents.values() {
            agent.trouble().into_iter().for_each(|trouble| self.note(Some(agent), trouble, now));
        }
        // A time that is ahead, because the clock was set back, would stop all that is measured from it.
        self.last_told = self.last_told.map(|at| at.min(now));
        let (alert, recovery) = (limits.get(Limit::Alert), limits.get(Limit::Recovery));
        let may_tell = self.last_told.is_none_or(|at| at + alert <= now);
        let (mut begun, mut ended) = (Vec::new(), Vec::new());
        self.open.retain_mut(|incident| {
            let kind = incident.trouble.kind;
            incident.agents.retain(|key, name| {
                agents.get(key).inspect(|agent| name.clone_from(&agent.name)).is_some()
            });
            let Some(sign) = incident.sign(&agents, disk, now) else { return false };
            incident.follow(sign, now);
            let is_over = incident.calm_since.is_some_and(|since| since + recovery <= now);
            if incident.is_told {
                ended.extend((is_over && may_tell).then(|| incident.clone()));
                return !(is_over && may_tell);
            }
            // A full disk brings these about in every agent, and is told of itself.
            let is_explained =
                shortage.is_some() && matches!(kind, TroubleKind::Crashing | TroubleKind::Fault);
            if is_explained {
                incident.began = now;
            } else if sign == Sign::Present && incident.began + alert <= now && may_tell {
                incident.is_told = true;
                begun.push(incident.clone());
            }
            !is_over && sign != Sign::Over
        });
        let text = message(&begun, &ended)?;
        self.last_told = Some(now);
        Some(text)
    }

    /// Agents share an incident when the error is the same to the letter. Its hint then names none
    /// of them, so it has one cause, such as the host's budget or a provider's key.
    fn note(&mut self, agent: Option<&Summary>, trouble: Trouble, now: Seconds) {
        let has_it = |it: &Incident| agent.is_none_or(|agent| it.agents.contains_key(&agent.key));
        let of_kind =
            || self.open.iter().enumerate().filter(|it| it.1.trouble.kind == trouble.kind);
        let found = of_kind().find(|(_, it)| has_it(it));
        let found = found.or_else(|| of_kind().find(|(_, it)| it.trouble.error == trouble.error));
        let place = found.map_or(self.open.len(), |(place, _)| place);
        if place == self.open.len() {
            self.open.push(Incident {
                trouble: trouble.clone(),
                agents: BTreeMap::new(),
                began: now,
                is_told: false,
                calm_since: None,
            });
        }
        let incident = &mut self.open[place];
        incident.agents.extend(agent.map(|agent| (agent.key, agent.name.clone())));
        match incident.agents.len() {
            ..=1 if !incident.is_told => incident.trouble = trouble,
            ..=1 => incident.trouble.until = trouble.until,
            _ => incident.trouble.until = incident.trouble.until.max(trouble.until),
        }
    }
}

impl Incident {
    /// None if it has no agent left.
    fn sign(
        &self,
        agents: &BTreeMap<Key, &Summary>,
        disk: Option<DiskSpace>,
        now: Seconds,
    ) -> Option<Sign> {
        let Trouble { kind, until, .. } = self.trouble;
        if kind == TroubleKind::Disk {
            return Some(match disk {
                Some(disk) if disk.free < disk.low_mark() => Sign::Present,
                Some(disk) if disk.free >= disk.ample_mark() => Sign::Over,
                _ => Sign::Unclear,
            });
        }
        let needs_no_turn = matches!(kind, TroubleKind::Fault | TroubleKind::Ended)
            || until.is_some_and(|until| until <= now);
        let sign = |agent: &&Summary| match agent.trouble() {
            Some(trouble) if trouble.kind == kind => Sign::Present,
            Some(_) => Sign::Unclear,
            None if agent.state == State::Offline => Sign::Unclear,
            None if agent.state != State::Running => Sign::Untried,
            None if agent.fitness == Fitness::Proven => Sign::Over,
            None if needs_no_turn => Sign::Quiet,
            None => Sign::Untried,
        };
        self.agents.keys().filter_map(|key| agents.get(key)).map(sign).max()
    }

    /// An agent forgets its hold in a restart, so the owner is told of an end only on better evidence.
    fn follow(&mut self, sign: Sign, now: Seconds) {
        self.began = self.began.min(now);
        let since = self.calm_since.map(|since| since.min(now));
        self.calm_since = match sign {
            Sign::Present | Sign::Unclear => None,
            Sign::Untried if self.is_told => since,
            Sign::Untried | Sign::Quiet | Sign::Over => since.or(Some(now)),
        };
    }

    fn describe(&self) -> String {
        let Trouble { kind, error, .. } = &self.trouble;
        let subject = match (kind, self.agents.len()) {
            (TroubleKind::Disk, _) => "This host".into(),
            (_, 1) => names(self.agents.values()),
            _ => format!("Each of {}", names(self.agents.values())),
        };
        let (message, hint) = (line(&error.message, ERROR_LIMIT), line(&error.hint, ERROR_LIMIT));
        format!("{subject} {}: {message}.\n\nNext: {hint}.", kind.predicate())
    }
}

fn message(begun: &[Incident], ended: &[Incident]) -> Option<String> {
    let agents_of = |incidents: &[Incident]| {
        let agents: BTreeMap<_, _> = incidents.iter().flat_map(|it| &it.agents).collect();
        (!agents.is_empty()).then(|| names(agents.into_values()))
    };
    let (described, rest) = begun.split_at(begun.len().min(DESCRIBED));
    let mut paragraphs: Vec<_> = described.iter().map(Incident::describe).collect();
    if !rest.is_empty() {
        let who = agents_of(rest).unwrap_or("this host".into());
        paragraphs.push(format!("Also in trouble: {who}. Run `beehive doctor` on this host."));
    }
    if ended.iter().any(|it| it.trouble.kind == TroubleKind::Disk) {
        paragraphs.push("Cleared: this host's disk has room again.".into());
    }
    paragraphs.extend(agents_of(ended).map(|who| format!("Cleared: {who} can work again.")));
    (!paragraphs.is_empty()).then(|| paragraphs.join("\n\n"))
}

fn names<'a>(names: impl Iterator<Item = &'a Name>) -> String {
    let mut names: Vec<_> = names.collect();
    names.sort();
    let named = list(names.iter().take(NAMED).map(|name| format!("`{name}`")));
    match names.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Error;

    const GIB: u64 = 1 << 30;

    /// A host with the default limits, whose service is restarted before each look.
    struct Host {
        stored: String,
        agents: Vec<Summary>,
        free: u64,
        now: Seconds,
    }

    impl Host {
        fn with_agents(count: usize) -> Self {
            let agent = |number| Summary {
                name: format!("a{number}").parse().unwrap(),
                key: Key::of(&nostr::Keys::generate()),
                state: State::Running,
                runtime: None,
                reason: None,
                workers: 0,
                waiting: 0,
                approvals: 0,
                fitness: Fitness::Untried,
            };
            let stored = serde_json::to_string(&Incidents::default()).unwrap();
            Self { stored, agents: (0..count).map(agent).collect(), free: 50 * GIB, now: 1_000_000 }
        }

        fn trouble(&mut self, agent: usize, kind: TroubleKind, hint: &str) {
            let error = Error::refused("it broke", hint).about(&self.agents[agent].name);
            self.agents[agent].fitness = Fitness::Troubled(Trouble::new(kind, error));
        }

        /// What the owner is told in this time.
        fn pass(&mut self, seconds: Seconds) -> Vec<String> {
            let look = |_| {
                self.now += 10;
                let mut incidents: Incidents = serde_json::from_str(&self.stored).unwrap();
                let disk = Some(DiskSpace { free: self.free, size: 100 * GIB });
                let text = incidents.step(&self.agents, disk, &Limits::default(), self.now);
                self.stored = serde_json::to_string(&incidents).unwrap();
                text
            };
            (0..seconds / 10).filter_map(look).collect()
        }
    }

    const SILENCE: [&str; 0] = [];
    const CLEARED: [&str; 1] = ["Cleared: `a0` can work again."];

    #[test]
    fn trouble_that_comes_and_goes_is_told_once_and_its_end_only_after_a_turn() {
        let mut host = Host::with_agents(1);
        for _ in 0..20 {
            host.trouble(0, TroubleKind::Quota, "wait");
            assert_eq!(host.pass(50), SILENCE);
            host.agents[0].fitness = Fitness::Proven;
            assert_eq!(host.pass(10), SILENCE);
        }
        host.trouble(0, TroubleKind::Quota, "wait");
        assert_eq!(host.pass(70), ["`a0` is held: it broke.\n\nNext: wait."]);
        for words in 0..20 {
            host.agents[0].fitness = Fitness::Proven;
            assert_eq!(host.pass(290), SILENCE);
            host.trouble(0, TroubleKind::Quota, &format!("wait {words} s"));
            assert_eq!(host.pass(600), SILENCE);
        }
        host.agents[0].fitness = Fitness::Untried;
        assert_eq!(host.pass(3600), SILENCE);
        host.agents[0].fitness = Fitness::Proven;
        assert_eq!(host.pass(3600), CLEARED);
    }

    #[test]
    fn a_budget_clears_with_its_period_also_after_the_clock_was_set_back() {
        let mut host = Host::with_agents(1);
        let error = Error::refused("it is spent", "wait");
        let until = Some(host.now + 1000);
        host.agents[0].fitness =
            Fitness::Troubled(Trouble { kind: TroubleKind::Budget, error, until });
        host.pass(10);
        host.now -= 5000;
        assert_eq!(host.pass(70).len(), 1);
        host.agents[0].fitness = Fitness::Untried;
        assert_eq!(host.pass(6000), SILENCE);
        assert_eq!(host.pass(400), CLEARED);
    }

    #[test]
    fn another_kind_of_trouble_is_news_and_the_owners_stop_is_none() {
        let mut host = Host::with_agents(1);
        let told = [TroubleKind::Credential, TroubleKind::Crashing].repeat(3).into_iter();
        let told = told.map(|kind| {
            host.trouble(0, kind, "mend it");
            host.pass(600).len()
        });
        assert_eq!(told.collect::<Vec<_>>(), [1, 1, 0, 0, 0, 0]);
        host.agents[0].fitness = Fitness::Untried;
        host.agents[0].state = State::Stopped;
        assert_eq!(host.pass(600), SILENCE);
        host.agents[0].reason = Some(Error::refused("it drifted", "start it"));
        assert_eq!(host.pass(600), ["`a0` has stopped: it drifted.\n\nNext: start it."]);
        host.agents[0].reason = None;
        host.agents[0].state = State::Running;
        assert_eq!(host.pass(600), CLEARED);
    }

    #[test]
    fn a_hundred_agents_that_meet_one_cause_in_turn_make_one_message() {
        let mut host = Host::with_agents(100);
        let told = (0..100).flat_map(|agent| {
            host.trouble(agent, TroubleKind::Credential, "set the provider's key");
            host.pass(600)
        });
        assert_eq!(told.count(), 1);
        host.agents.iter_mut().for_each(|agent| agent.fitness = Fitness::Untried);
        host.agents[7].fitness = Fitness::Proven;
        let [cleared] = &host.pass(3600)[..] else { panic!("not one message") };
        assert!(cleared.ends_with("and 80 more can work again."), "{cleared}");
    }

    #[test]
    fn a_full_disk_speaks_for_the_crashes_but_not_for_a_hold_nor_once_it_has_room() {
        let mut host = Host::with_agents(101);
        host.free = 5 << 20;
        (0..100).for_each(|agent| host.trouble(agent, TroubleKind::Crashing, "read AGENT"));
        let [short] = &host.pass(600)[..] else { panic!("not one message") };
        assert!(short.starts_with("This host is short of disk") && !short.contains("crash"));
        host.trouble(100, TroubleKind::Budget, "raise it");
        assert_eq!(host.pass(600), ["`a100` is held: it broke.\n\nNext: raise it."]);
        for free in [GIB + 1, GIB - 1].repeat(5) {
            host.free = free;
            assert_eq!(host.pass(if free > GIB { 30 } else { 600 }), SILENCE);
        }
        host.free = 2 * GIB;
        let [crashing, cleared] = &host.pass(600)[..] else { panic!("not two messages") };
        assert_eq!(crashing.matches("keeps crashing").count(), DESCRIBED);
        assert!(crashing.contains("and 70 more"), "{crashing}");
        assert_eq!(cleared, "Cleared: this host's disk has room again.");
    }
}
