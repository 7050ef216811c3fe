//! Context, corrections, questions and commands, with each real harness that has them.

use std::fs::File;
use std::time::Duration;

use beehive::model::Key;
use beehive::model::buzz::message::Message;
use beehive::model::buzz::post::Purpose;
use beehive::provider::loopback::{Answer, REPLY, Request};
use beehive::relay::channels;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use tokio::time::sleep;
use uuid::Uuid;

use super::abilities::can;
use super::bench::{Bench, Subject};
use super::for_each;
use crate::assert_has;
use crate::support::{Member, soon};

for_each!(a_dm_is_one_conversation_and_a_thread_knows_what_is_above);
for_each!(a_correction_is_heard_or_waits_and_its_asker_can_cancel);
for_each!(the_owners_slash_command_is_a_command);
for_each!(a_question_is_answered_from_the_command_line: claude = CLAUDE);
for_each!(a_correction_near_the_end_is_answered_once: claude = CLAUDE, codex = CODEX, goose = GOOSE);

/// The agent `bee`, which anyone may ask, in a channel with its owner and a teammate.
struct Room {
    bench: Bench,
    agent: Key,
    owner: Member,
    teammate: Member,
    channel: Uuid,
    /// The model requests that have been looked at.
    read: usize,
}

impl Room {
    async fn new(subject: Subject) -> Self {
        let bench = Bench::new(subject, "allow").await;
        bench.computer.ok(&["agent", "save", "bee", "--respond-to", "anyone"]).await;
        bench.agent("start").await;
        let (agent, owner) = (bench.key().await, bench.computer.owner().await);
        let teammate = bench.computer.stranger();
        let channel = owner.channel(&[agent, teammate.key()]).await;
        Self { bench, agent, owner, teammate, channel, read: 0 }
    }

    /// The next model request that has `text`.
    async fn request_with(&mut self, text: &str) -> Request {
        loop {
            let request = soon(text, self.bench.provider.request(self.read)).await;
            self.read += 1;
            if request.body.to_string().contains(text) {
                return request;
            }
        }
    }

    /// Has the model run `command` after one that lasts until the returned file is dropped.
    fn queue_blocking(&self, name: &str, command: &str) -> impl Future<Output = File> + use<> {
        let pipe = self.bench.in_workspace(name);
        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
        self.bench.provider.once(Answer::Shell(format!("cat {name} && {command}")));
        let opening = move || File::options().write(true).open(pipe).unwrap();
        async { soon("the command", tokio::task::spawn_blocking(opening)).await.unwrap() }
    }
}

async fn a_dm_is_one_conversation_and_a_thread_knows_what_is_above(subject: Subject) {
    let mut room = Room::new(subject).await;
    let (owner, agent) = (room.owner.clone(), room.agent);
    let dm = channels::open_dm(&owner.link, agent).await.unwrap();
    room.bench.provider.once(Answer::Text("JUNIPER or LARCH?".into()));
    let question = owner.answer(&owner.post(dm, "Name our tree.", &[]).await).await;
    assert_eq!((question.text.as_str(), question.parent), ("JUNIPER or LARCH?", None));
    assert_eq!(owner.answer(&owner.post(dm, "the second", &[]).await).await.parent, None);
    let body = room.request_with("> the second").await.body.to_string();
    // The session has its own words, which are not quoted to it as history.
    assert!(body.contains("JUNIPER or LARCH?") && !body.contains("> JUNIPER"), "{body}");
    let reply = owner.reply(question.thread(), "Why those two?", &[]).await;
    assert_eq!(owner.answer(&reply).await.root, question.id);
    assert_has!(room.request_with("Why those two?").await.body, "> the second");
    assert_eq!(room.bench.computer.store().conversations(Some(agent)).unwrap().len(), 1);

    room.teammate.post(room.channel, "The build fails on ASPEN.", &[]).await;
    let mention = owner.post(room.channel, "What do you make of the above?", &[agent]).await;
    assert_eq!(owner.answer(&mention).await.text, REPLY);
    let body = room.request_with("What do you make").await.body.to_string();
    assert!(body.contains("> The build fails on ASPEN.") && !body.contains("JUNIPER"), "{body}");
}

async fn a_correction_is_heard_or_waits_and_its_asker_can_cancel(subject: Subject) {
    let mut room = Room::new(subject).await;
    let (asker, agent) = (room.teammate.clone(), room.agent);
    let first = room.queue_blocking("first", "true");
    let second = room.queue_blocking("second", "touch dropped");
    let task = asker.post(room.channel, "Drop the table.", &[agent]).await;
    let command = first.await;
    let stop = asker.reply(task.thread(), "STOP, leave the table", &[agent]).await;
    let is_steered = can(subject, "Takes a message during a turn");
    if is_steered {
        room.bench.computer.until_logged("bee", "reached the running turn", 1).await;
    } else {
        assert_has!(
            asker.notice(task.thread(), "info").await.text,
            "waits for the next",
            "!cancel"
        );
    }
    drop(command);
    let _command = second.await;
    let requests = room.bench.provider.requests();
    let before_the_second = requests.iter().find(|it| !it.tool_results.is_empty()).unwrap();
    assert_eq!(before_the_second.body.to_string().contains("> STOP, leave the table"), is_steered);
    asker.reply(task.thread(), "!cancel", &[]).await;
    for mention in [&task, &stop] {
        assert_eq!(Purpose::of(&asker.answer(mention).await), Some(Purpose::Cancelled));
    }
    assert!(!room.bench.in_workspace("dropped").exists());

    // Left to finish, one answer settles both.
    let third = room.queue_blocking("third", "true");
    let task = asker.reply(task.thread(), "Count its rows.", &[agent]).await;
    let command = third.await;
    let more = room.owner.reply(task.thread(), "And its COLUMNS.", &[agent]).await;
    if is_steered {
        room.bench.computer.until_logged("bee", "reached the running turn", 2).await;
    }
    drop(command);
    let answers = [asker.answer(&task).await, asker.answer(&more).await];
    assert_eq!((answers[0].id == answers[1].id, answers[1].text.as_str()), (is_steered, REPLY));
    room.request_with("> And its COLUMNS.").await;
}

async fn the_owners_slash_command_is_a_command(subject: Subject) {
    let mut room = Room::new(subject).await;
    let (owner, agent) = (room.owner.clone(), room.agent);
    let first = owner.post(room.channel, "A long thread.", &[]).await;
    // Pi leaves a short session as it is.
    for _ in 0..3 {
        owner.answer(&owner.reply(first.thread(), &"word ".repeat(9000), &[agent]).await).await;
    }
    let before = room.bench.provider.requests().len();
    let done = owner.answer(&owner.reply(first.thread(), "@bee /compact", &[agent]).await).await;
    let requests = room.bench.provider.requests().split_off(before);
    let bodies: String = requests.iter().map(|request| request.body.to_string()).collect();
    assert!(!bodies.contains("> @bee /compact"), "{bodies}");
    assert_eq!(Purpose::of(&done), Some(Purpose::Answer), "{}", done.text);
    assert!(bodies.to_lowercase().contains("summar"), "{}", done.text);

    for (author, text) in [(room.teammate.clone(), "@bee /compact"), (owner, "@bee /tmp is full")] {
        let chat = author.reply(first.thread(), text, &[agent]).await;
        assert_eq!(author.answer(&chat).await.text, REPLY);
        room.request_with(&format!("> {text}")).await;
    }
}

async fn a_question_is_answered_from_the_command_line(subject: Subject) {
    let bench = Bench::started(subject, "allow").await;
    let options =
        ["JUNIPER", "LARCH"].map(|tree| json!({ "label": tree, "description": "A tree" }));
    let questions = [("Which tree?", "Tree"), ("Which spare?", "Spare")].map(|(text, header)| {
        json!({ "question": text, "header": header, "options": options, "multiSelect": false })
    });
    let name = "AskUserQuestion";
    let arguments = json!({ "questions": questions });
    bench.provider.once(Answer::Tool { name: name.into(), arguments });
    let asked = bench.computer.run(&["ask", "bee", "Plant something."], "").await;
    let last = bench.provider.requests().pop().unwrap();
    assert_has!(last.tools.join(" "), name);
    assert_eq!(last.tool_results, [""; 0]);
    assert_has!(asked.stderr, "beehive ask bee --continue");
    assert_eq!(asked.code, Some(6));
    assert_has!(asked.stdout, "Which tree?", "1. JUNIPER: A tree\n2. LARCH: A tree");
    let go_on = async |text| bench.computer.run(&["ask", "bee", "--continue", text], "").await;
    assert_has!(go_on("The second.").await.stdout, "(2 of 2)", "Which spare?");
    assert_eq!(go_on("An old Rowan").await.ok().trim(), REPLY);
    let results = bench.provider.requests().pop().unwrap().tool_results.concat();
    assert!(results.contains("LARCH") && !results.contains("JUNIPER"), "{results}");
    assert_has!(results, "An old Rowan");
}

/// The moments are the subject here, so it sleeps. Every tenth round ends in a kill.
async fn a_correction_near_the_end_is_answered_once(subject: Subject) {
    let mut room = Room::new(subject).await;
    let (owner, agent) = (room.owner.clone(), room.agent);
    let mut random = SmallRng::seed_from_u64(17);
    let rounds = if subject.harness == "goose" { 20 } else { 100 };
    let thread = owner.post(room.channel, "A thread.", &[]).await.thread();
    let (mut asked, mut joined) = (Vec::<Message>::new(), 0);
    for round in 0..rounds {
        if round % 4 == 1 {
            room.bench.provider.once(Answer::Shell("true".into()));
        }
        room.bench.provider.once(Answer::Hang);
        let (task, correction) = (format!("task {round}."), format!("correction {round}."));
        let first = owner.reply(thread, &task, &[agent]).await;
        for _ in 0..1 + usize::from(round % 4 == 1) {
            room.request_with(&task).await;
        }
        let [to_end, to_write, to_kill] =
            [60, 100, 100].map(|most| Duration::from_millis(random.random_range(0..most)));
        let ending = async {
            sleep(to_end).await;
            room.bench.provider.release();
        };
        let writing = async {
            sleep(to_write).await;
            owner.reply(thread, &correction, &[agent]).await
        };
        let ((), second) = tokio::join!(ending, writing);
        let is_killed = round % 10 == 9;
        if is_killed {
            sleep(to_kill).await;
            room.bench.computer.kill_service().await;
            room.bench.computer.ok(&["service", "start"]).await;
        }
        let answers = [owner.answer(&first).await, owner.answer(&second).await];
        match Purpose::of(&answers[1]) {
            Some(Purpose::Answer) => drop(room.request_with(&correction).await),
            other => assert!(is_killed && other == Some(Purpose::Interrupted), "{answers:?}"),
        }
        joined += usize::from(answers[0].id == answers[1].id);
        asked.extend([first, second]);
    }
    room.bench.computer.until("bee", |detail| detail.summary.waiting == 0).await;
    let posts = owner.written_by(agent, room.channel).await;
    for mention in &asked {
        let outcomes = posts.iter().filter(|post| Member::settles(post, mention));
        assert_eq!(outcomes.count(), 1, "{}", mention.text);
    }
    println!("{joined} of {rounds} corrections joined the running turn");
    assert!(joined > 0);
}
