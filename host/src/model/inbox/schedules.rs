//! The runs of the owner's schedules. Each is a wake-up that begins a thread.

use super::records::{InboxChange, Mention, Outcome, Stage};
use super::{Inbox, Signer};
use crate::model::buzz::message::Thread;
use crate::model::buzz::occasion::Occasion;
use crate::model::buzz::post::{Chain, Purpose};
use crate::model::schedule::{FAILURE_LIMIT, LastRun, Progress};
use crate::model::text::line;
use crate::model::{Name, Seconds};

/// A run that lies further ahead of the clock than this is taken to be from a wrong one. Up to
/// here, a schedule waits for the clock to pass its last run again.
const FAR_AHEAD: Seconds = 24 * 3600;

impl Mention {
    /// The schedule that it is a run of.
    fn schedule(&self) -> Option<&Name> {
        self.occasion.as_ref()?.schedule()
    }

    pub(super) fn is_a_run_of(&self, schedules: &[Name]) -> bool {
        self.schedule().is_some_and(|name| schedules.contains(name))
    }
}

impl<S: Signer> Inbox<S> {
    /// Keeps a clock that was ahead from silencing a schedule.
    pub(super) fn follow_clock(&mut self) {
        let now = self.now;
        for (name, entry) in self.timetable.schedules.iter() {
            let Some(progress) = self.timetable.agenda.progress.get_mut(name) else { continue };
            progress.skipped.take_if(|time| *time > now);
            // A clock from before the schedule itself is the wrong one.
            if progress.ran > now + FAR_AHEAD && now >= entry.since {
                progress.ran_ahead = Some(std::mem::replace(&mut progress.ran, now));
            }
        }
    }

    pub(super) fn start_runs(&mut self) {
        let due = self.timetable.schedules.iter().flat_map(|(name, _)| {
            let time = self.timetable.due_time(name, self.now);
            let time = time.map(|time| Occasion::Scheduled(name.clone(), time));
            let request = self.timetable.due_request(name);
            time.into_iter().chain(request.map(|time| Occasion::Requested(name.clone(), time)))
        });
        for occasion in due.collect::<Vec<_>>() {
            self.start_run(occasion);
        }
    }

    fn start_run(&mut self, occasion: Occasion) {
        let Some(name) = occasion.schedule().cloned() else { return };
        let Some(entry) = self.timetable.schedules.get(&name) else { return };
        let schedule = &entry.schedule;
        let time = if let Occasion::Scheduled(_, time) = occasion { Some(time) } else { None };
        let progress = self.timetable.agenda.progress_of(&name);
        if time.is_some() && time == progress.ran_ahead {
            // The clock is right again.
            return self.note_run_posted(&occasion);
        }
        // A request waits, since it may have overtaken the news that the agent was added.
        if time.is_some() && self.channels.has_left(schedule.channel) {
            let why = format!("the agent is not in {}", schedule.channel());
            return self.fail_to_post(&occasion, &why);
        }
        let mut unheard = self.timetable.agenda.unheard.iter();
        let is_on_its_way = unheard.any(|post| post.occasion.schedule() == Some(&name));
        if is_on_its_way || !self.channels.is_caught_up(schedule.channel, self.now) {
            return;
        }
        let open = self.mentions.iter().find(|mention| mention.schedule() == Some(&name));
        let when = time.map(|time| schedule.zone.show(time));
        match (open.map(|mention| mention.stage), when) {
            (None, when) => {
                let when = when.map_or("run on request".into(), |when| format!("due {when}"));
                let text = format!("{}\n\n(The owner's schedule `{name}`, {when}.)", schedule.text);
                let chain = Chain { origin: self.listener.owner, depth: 0 };
                self.post_timed(Thread::top_level(schedule.channel), occasion, chain, text);
            }
            // The last run is over, perhaps since before the host was down, but for its outcome.
            (Some(Stage::Posting), _) | (Some(_), None) => {}
            (Some(_), Some(when)) => {
                self.log(format!("the schedule `{name}` skips {when}: its last run is under way"));
                self.pass_over(&occasion);
            }
        }
    }

    /// The relay has the wake-up of this run.
    pub(super) fn note_run_posted(&mut self, occasion: &Occasion) {
        let far_ahead = self.now + FAR_AHEAD;
        let Some(progress) = self.progress_of(occasion) else { return };
        match *occasion {
            // Each catch-up finds the runs of a clock that was ahead again.
            Occasion::Scheduled(_, time)
                if time > far_ahead && Some(time) <= progress.ran_ahead => {}
            Occasion::Scheduled(_, time) => progress.ran = progress.ran.max(time),
            _ => self.pass_over(occasion),
        }
    }

    /// Has this run count as dealt with.
    fn pass_over(&mut self, occasion: &Occasion) {
        let Some(progress) = self.progress_of(occasion) else { return };
        match *occasion {
            Occasion::Scheduled(_, time) => progress.skipped = progress.skipped.max(Some(time)),
            Occasion::Requested(_, time) => progress.requested = progress.requested.max(Some(time)),
            Occasion::Alarm(_) => {}
        }
    }

    pub(super) fn fail_to_post(&mut self, occasion: &Occasion, why: &str) {
        let Some(name) = occasion.schedule() else { return };
        let why = line(why, 200);
        self.log(format!("the schedule `{name}` could not run: {why}"));
        self.pass_over(occasion);
        let outcome = Some(Outcome::Undeliverable(why));
        self.note_run(occasion, LastRun { at: self.now, thread: None, outcome });
    }

    /// A mention, which may be a run, has been queued or has got its outcome.
    pub(super) fn note_run_of(&mut self, mention: &Mention, outcome: Option<&Outcome>) {
        if let Some(occasion) = &mention.occasion {
            let run =
                LastRun { at: mention.at, thread: Some(mention.id), outcome: outcome.cloned() };
            self.note_run(occasion, run);
        }
    }

    fn note_run(&mut self, occasion: &Occasion, run: LastRun) {
        let Some(name) = occasion.schedule() else { return };
        let Some(entry) = self.timetable.schedules.get(name) else { return };
        let progress = self.timetable.agenda.progress.entry(name.clone()).or_default();
        let earlier = progress.failures_of(entry);
        let (failures, why) = match &run.outcome {
            // Only the owner ends the pause.
            _ if progress.has_failed(entry) => (earlier, None),
            Some(Outcome::Posted(Purpose::Answer | Purpose::Silence)) => (0, None),
            Some(Outcome::Posted(Purpose::Failure | Purpose::Interrupted)) => {
                (earlier + 1, Some(format!("its threads in {} say why", entry.schedule.channel())))
            }
            Some(Outcome::Undeliverable(why)) => (earlier + 1, Some(line(why, 200))),
            _ => (earlier, None),
        };
        (progress.failures, progress.failures_since) = (failures, entry.since);
        progress.last = Some(run);
        let Some(why) = why.filter(|_| failures == FAILURE_LIMIT) else { return };
        let agent = self.listener.name();
        let notice = InboxChange::OwnerNotice {
            occasion: format!("schedule-paused/{}/{name}/{}", self.listener.me, entry.since),
            text: format!(
                "The schedule `{name}` of {agent} is paused, since {FAILURE_LIMIT} runs in a row failed: {why}.\n\n\
                 Next: mend the cause, then run `beehive schedule resume {name} --agent {agent}`."
            ),
        };
        self.change(notice);
        self.log(format!("the schedule `{name}` is paused, after {FAILURE_LIMIT} failed runs"));
    }

    /// No other run of these may start. An earlier host's can reach the relay late.
    pub(super) fn schedules_at_work(&self) -> Vec<Name> {
        let at_work = self.turns.values().flat_map(|turn| &turn.batch);
        at_work.filter_map(|id| self.mentions.get(*id)?.schedule().cloned()).collect()
    }

    /// None if it is no run, or its schedule has been removed.
    fn progress_of(&mut self, occasion: &Occasion) -> Option<&mut Progress> {
        let name = occasion.schedule().filter(|it| self.timetable.schedules.get(it).is_some())?;
        Some(self.timetable.agenda.progress.entry(name.clone()).or_default())
    }
}
