//! Schedules and alarms, through the built binary. The inbox's simulation has the faults.

use beehive::model::buzz::message::Message;
use beehive::model::buzz::occasion::Occasion;
use beehive::model::schedule::{SCHEDULE_LIMIT, Schedule, ScheduleChange};
use beehive::model::{Key, Seconds};
use beehive::relay::channels;
use beehive::relay::embedded::Server;
use beehive::store::now;
use serde_json::json;
use uuid::Uuid;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{Computer, Fleet, HostDm, Member, soon};

const DAY: Seconds = 24 * 3600;

/// `schedule add` for the agent `a` in #general, with `rest` after it.
fn add<'a>(name: &'a str, cron: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
    [&["schedule", "add", name, "--agent", "a", "--channel", "general", "--cron", cron], rest]
        .concat()
}

/// Once a year, at a time that was two days ago.
fn yearly() -> String {
    jiff::Timestamp::from_second((now() - 2 * DAY) as i64)
        .unwrap()
        .strftime("0 0 %d %m *")
        .to_string()
}

/// Stops the service, and has the agent's schedules be a week old when it returns.
async fn miss_a_week(host: &Computer, agent: Key) {
    host.ok(&["service", "stop"]).await;
    let mut slot = host.store().slot(agent).unwrap().unwrap();
    for (name, entry) in std::mem::take(&mut slot.schedules).iter() {
        let set = ScheduleChange::Set(Box::new(entry.schedule.clone()));
        slot.schedules.apply(name, &set, now() - 7 * DAY).unwrap();
    }
    host.store().commit_step(Some(&slot), &[], |_| None).unwrap();
    host.ok(&["service", "start"]).await;
}

impl Member {
    /// Waits for a timed wake-up that is none of `earlier`, and for its outcome.
    async fn next_run(&self, agent: Key, channel: Uuid, earlier: &mut Vec<Message>) -> Message {
        let is_new = |it: &Message| Occasion::of(it, agent).is_some() && !earlier.contains(it);
        let run = self.message(channel, is_new).await;
        earlier.push(run.clone());
        self.answer(&run).await
    }

    async fn count_runs(&self, agent: Key, channel: Uuid) -> usize {
        let posts = self.written_by(agent, channel).await;
        posts.iter().filter(|post| Occasion::of(post, agent).is_some()).count()
    }
}

#[tokio::test]
async fn a_missed_run_comes_once_in_a_thread_that_people_can_go_on_in() {
    let Scene { computer, owner, agent, channel, .. } = &Scene::new(&[]).await;
    let cron = yearly();
    let added =
        computer.run(&add("digest", &cron, &["--tz", "utc", "-"]), "\u{feff}Sum up.\r\n").await;
    assert_has!(added.ok(), "a next runs `digest` in #general on ", " 00:00 UTC");
    miss_a_week(computer, *agent).await;
    let mut runs = vec![];
    let answer = owner.next_run(*agent, *channel, &mut runs).await;
    assert_has!(answer.text, "re: Sum up.", "The owner's schedule `digest`, due ");
    assert_eq!((runs[0].parent, answer.root), (None, runs[0].id));

    computer.kill_service().await;
    computer.ok(&["service", "start"]).await;
    let fresh = owner.reply(runs[0].thread(), "!rotate", &[*agent]).await;
    owner.answer(&fresh).await;
    let asked = owner.reply(runs[0].thread(), "prompt", &[*agent]).await;
    assert_has!(owner.answer(&asked).await.text, "From your host", "> Sum up.\n");
    assert_has!(computer.ok(&["schedule", "list"]).await, "digest", cron, "active", "ago: done");

    assert_has!(computer.ok(&["schedule", "pause", "digest"]).await, "is paused");
    computer.ok(&["schedule", "run", "DIGEST"]).await;
    assert_has!(owner.next_run(*agent, *channel, &mut runs).await.text, "run on request");
    assert_eq!(owner.count_runs(*agent, *channel).await, 2);
    computer.ok(&["schedule", "remove", "digest"]).await;
    assert_eq!(computer.json(&["schedule", "list"]).await, json!([]));
}

#[tokio::test]
async fn repeated_failure_pauses_it_and_the_owner_is_told() {
    let Scene { computer, owner, agent, channel, .. } = &Scene::new(&[]).await;
    computer.ok(&add("broken", &yearly(), &["call buzz list_channels {}; crash"])).await;
    let mut runs = vec![];
    for _ in 0..3 {
        computer.ok(&["schedule", "run", "broken"]).await;
        assert_has!(owner.next_run(*agent, *channel, &mut runs).await.text, "interrupted");
    }
    let told = HostDm::open(computer, owner).await.until("`broken`").await;
    assert_has!(told, "3 runs in a row failed", "beehive schedule resume broken --agent a");
    let listed = &computer.json(&["schedule", "list"]).await[0];
    assert_eq!((&listed["state"], &listed["next"]), (&json!("failed"), &json!(null)));
    let resumed = computer.json(&["schedule", "resume", "broken", "--agent", "a"]).await;
    assert_eq!(resumed["state"], "active");
}

#[tokio::test]
async fn a_move_takes_schedules_and_alarms_along_and_repeats_no_run() {
    let Fleet { desk, hosts: [north, south], owner, .. } = &Fleet::new(|_| {}).await;
    let _providers = [north.add_fake_runtime().await, south.add_fake_runtime().await];
    let agent = desk.start_agent("a", "fake", &["--host", "north"]).await;
    let channel = owner.channel(&[agent]).await;
    let text = r#"call buzz wake_later {"minutes":60,"note":"Look again."}"#;
    desk.ok(&add("watch", &yearly(), &["--tz", "UTC", text])).await;
    miss_a_week(north, agent).await;
    let mut runs = vec![];
    owner.next_run(agent, channel, &mut runs).await;
    north.until("a", |detail| detail.summary.waiting == 0).await;
    let before = north.store().agenda(agent).unwrap();
    assert_eq!(before.alarms.len(), 1);

    desk.ok(&["agent", "move", "a", "--to", "south"]).await;
    assert_eq!(south.store().agenda(agent).unwrap(), before);
    assert_eq!(north.store().agenda(agent).unwrap(), Default::default());
    let listed = desk.json(&["schedule", "list"]).await;
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[0]["agent"]["host"]["name"]),
        (1, &json!("south"))
    );

    // The alarm's time comes while the service waits for it.
    south.ok(&["service", "stop"]).await;
    let mut soon_due = before;
    soon_due.alarms[0].due = now() + 3;
    south.store().set_agenda(agent, &soon_due).unwrap();
    south.ok(&["service", "start"]).await;
    let woken = owner.next_run(agent, channel, &mut runs).await;
    assert_has!(woken.text, "Look again.");
    assert_eq!((woken.root, owner.count_runs(agent, channel).await), (runs[0].id, 2));
}

#[tokio::test]
async fn a_run_that_a_move_cuts_off_is_answered_after_the_way_there_and_back() {
    let Fleet { desk, hosts: [north, south], owner, .. } = &Fleet::new(|_| {}).await;
    let _providers = [north.add_fake_runtime().await, south.add_fake_runtime().await];
    let agent = desk.start_agent("a", "fake", &["--host", "north"]).await;
    let channel = owner.channel(&[agent]).await;
    desk.ok(&add("slow", &yearly(), &["wait"])).await;
    desk.ok(&["schedule", "run", "slow"]).await;
    let run = north.until("a", |detail| !detail.turns.is_empty()).await.turns[0].thread;
    desk.ok(&["agent", "stop", "a"]).await;
    assert_has!(desk.fails(&["schedule", "run", "slow"]).await, "a is stopped");
    for to in ["south", "north"] {
        desk.ok(&["agent", "move", "a", "--to", to]).await;
    }
    desk.ok(&["agent", "start", "a"]).await;
    north.until("a", |detail| detail.turns.iter().any(|turn| turn.thread == run)).await;
    owner.reply(run, "!cancel", &[agent]).await;
    owner.notice(run, "cancelled").await;
    assert_eq!(owner.count_runs(agent, channel).await, 1);
}

#[tokio::test]
async fn bad_input_changes_nothing() {
    let Scene { computer, owner, agent, .. } = &Scene::new(&[]).await;
    let elsewhere = channels::create(&owner.link, "elsewhere").await.unwrap().to_string();
    let longest = "x".repeat(Schedule::TEXT_LIMIT);
    let too_long = format!("{longest}x");
    let not_in =
        ["schedule", "add", "s", "--agent", "a", "--channel", &elsewhere, "--cron", "@daily", "x"];
    for (command, why) in [
        (add("s", "0 9 * *", &["x"]), "five fields"),
        (add("s", "0 0 31 4 *", &["x"]), "no date"),
        (add("s", "@daily", &["--tz", "Mars/Olympus", "x"]), "not a time zone"),
        (add("s", "@daily", &[" "]), "from 1 to 8192 bytes"),
        (add("s", "@daily", &[&too_long]), "from 1 to 8192 bytes"),
        (not_in.into(), "beehive channel add"),
        (vec!["schedule", "run", "s"], "no schedule `s`"),
    ] {
        assert_has!(computer.fails(&command).await, why);
    }
    assert_has!(computer.ok(&["schedule", "list"]).await, "No schedules");

    let tokyo = add("s", "0 9 1 1 *", &["--tz", "asia/tokyo", &longest]);
    let added = computer.json(&tokyo).await;
    assert_eq!(added["next"].as_u64().unwrap() % DAY, 0);
    assert_eq!(computer.json(&tokyo).await, added);
    assert_has!(computer.fails(&add("s", "@yearly", &["x"])).await, "--replace");
    computer.ok(&add("s", "@yearly", &["--replace", &longest])).await;

    let client = computer.client();
    let found = client.find_agent(&agent.to_string()).await.unwrap();
    let schedule = client.schedules_of(&found).await.unwrap().remove(0).schedule;
    for number in 2..=SCHEDULE_LIMIT {
        let name = format!("s{number}").parse().unwrap();
        let set = ScheduleChange::Set(Box::new(schedule.clone()));
        soon("a command", client.change_schedule(&found, &name, set)).await.unwrap();
    }
    assert_has!(computer.fails(&add("more", "@daily", &["x"])).await, "at most 32 schedules");
    assert_eq!(client.schedules_of(&found).await.unwrap().len(), 32);
}

#[tokio::test]
async fn a_schedule_outlasts_a_new_key_and_another_relay_and_repeats_no_run() {
    let Scene { computer, owner, agent, channel, .. } = &Scene::new(&[]).await;
    computer.ok(&add("digest", &yearly(), &["Sum up."])).await;
    miss_a_week(computer, *agent).await;
    owner.next_run(*agent, *channel, &mut vec![]).await;
    // A run that was due again would come before the one that is asked for.
    let runs_only_on_request = async |agent: Key| {
        let owner = computer.owner().await;
        computer.ok(&["schedule", "run", "digest"]).await;
        assert_has!(owner.next_run(agent, *channel, &mut vec![]).await.text, "run on request");
        assert_eq!(owner.count_runs(agent, *channel).await, 1);
    };
    let rotated = computer.json(&["agent", "rotate-key", "a"]).await;
    let agent = rotated["key"].as_str().unwrap().parse().unwrap();
    runs_only_on_request(agent).await;

    let database = computer.path("workspace.db");
    let relay = Server::start(([127, 0, 0, 1], 0).into(), &database).await.unwrap();
    computer.ok(&["host", "set-relay", &relay.url().to_string()]).await;
    runs_only_on_request(agent).await;
}
