//! What the owner asks of one agent, in its channel.

use beehive::model::buzz::message::{self, Message, Thread};
use beehive::model::buzz::occasion::Occasion;
use beehive::model::buzz::post::Purpose;
use beehive::model::{Key, Seconds};
use uuid::Uuid;

use super::goose::{ORDER, PUSH, WAIT};
use super::provider::Provider;
use crate::site::Site;
use crate::support::Member;

const PUSHES: u64 = 2;
const FOLLOW_UPS: u64 = 4;

pub struct Talk<'a> {
    site: &'a Site,
    provider: &'a Provider,
    name: &'a str,
    pub agent: Key,
    pub channel: Uuid,
}

impl<'a> Talk<'a> {
    pub async fn begin(site: &'a Site, provider: &'a Provider, name: &'a str, agent: Key) -> Self {
        Self { site, provider, name, agent, channel: site.owner.channel(&[agent]).await }
    }

    pub async fn add_daily_schedule(&self, first_run: Seconds) {
        let cron = format!("{} {} * * *", first_run / 60 % 60, first_run / 3600 % 24);
        let (channel, text) = (self.channel.to_string(), format!("{ORDER}report"));
        let add = ["schedule", "add", "daily", "--agent", self.name, "--channel", &channel];
        self.site.computer.ok(&[&add[..], &["--cron", &cron, "--tz", "UTC", &text]].concat()).await;
    }

    /// Waits for the schedule's run of that time, and for its outcome.
    pub async fn await_run(&self, time: Seconds) {
        let posts = message::in_channel(self.channel).since(time.into());
        let is_run = |post: Message| Occasion::of(&post, self.agent).is_some();
        let run = self.site.owner.event(posts, |it| Message::read(it).is_some_and(is_run)).await;
        self.outcome(&Message::read(&run).unwrap()).await;
    }

    /// A mention in a thread that goes on for all the days.
    pub async fn greet(&self, thread: Option<Thread>) -> Thread {
        let mention = self.ask(thread, "greet").await;
        self.outcome(&mention).await;
        mention.thread()
    }

    /// Two new threads at once: one that pushes, and one that is steered.
    pub async fn work(&self, day: u64) {
        tokio::join!(self.push(day), self.steer(day));
    }

    /// The order of one of the day's turns. Each kind of turn meets each fault in time.
    pub fn turn_to_disturb(&self, day: u64) -> String {
        self.order([PUSH, WAIT, "go on"][day as usize % 3], day, 0)
    }

    async fn push(&self, day: u64) {
        let mut thread = None;
        for number in 0..PUSHES {
            let mention = self.ask(thread, &self.order(PUSH, day, number)).await;
            // A Git that was killed may have left its lock.
            if Purpose::of(&self.outcome(&mention).await) != Some(Purpose::Answer) {
                return;
            }
            thread = Some(mention.thread());
        }
    }

    async fn steer(&self, day: u64) {
        let order = self.order(WAIT, day, 0);
        let first = self.ask(None, &order).await;
        let thread = Some(first.thread());
        self.provider.until_asked(&order).await;
        let correction = self.ask(thread, "change course").await;
        tokio::join!(self.outcome(&first), self.outcome(&correction));
        for number in 0..FOLLOW_UPS {
            self.outcome(&self.ask(thread, &self.order("go on", day, number)).await).await;
        }
    }

    /// No two are alike.
    fn order(&self, verb: &str, day: u64, number: u64) -> String {
        format!("{verb} {} {day} {number}", self.name)
    }

    async fn ask(&self, thread: Option<Thread>, order: &str) -> Message {
        let (owner, text) = (&self.site.owner, format!("{ORDER}{order}"));
        match thread {
            Some(thread) => owner.reply(thread, &text, &[self.agent]).await,
            None => owner.post(self.channel, &text, &[self.agent]).await,
        }
    }

    async fn outcome(&self, mention: &Message) -> Message {
        let posts = message::in_thread(mention.thread()).since(mention.at.into());
        let settles = |post: Message| Member::settles(&post, mention);
        let post = self.site.owner.event(posts, |it| Message::read(it).is_some_and(settles)).await;
        Message::read(&post).unwrap()
    }
}
