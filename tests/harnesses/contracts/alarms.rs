//! A real harness asks to be woken later.

use beehive::provider::loopback::{Answer, REPLY};
use serde_json::json;

use super::bench::{Bench, Subject};
use super::for_each;
use crate::assert_has;

for_each!(it_is_woken_in_its_session_with_its_note: claude = CLAUDE, codex = CODEX);

async fn it_is_woken_in_its_session_with_its_note(subject: Subject) {
    let bench = Bench::started(subject, "allow").await;
    let (computer, provider, bee) = (&bench.computer, &bench.provider, bench.key().await);
    let owner = computer.owner().await;
    let channel = owner.channel(&[bee]).await;
    let arguments = json!({ "minutes": 30, "note": "See whether the build is green." });
    provider.once(Answer::Tool { name: "wake_later".into(), arguments });
    let mention = owner.post(channel, "Watch the build.", &[bee]).await;
    owner.answer(&mention).await;

    // The half hour passes while the service is down.
    computer.ok(&["service", "stop"]).await;
    let mut agenda = computer.store().agenda(bee).unwrap();
    let [alarm] = &mut agenda.alarms[..] else { panic!("no alarm is set") };
    assert_eq!(alarm.due - alarm.set, 1800);
    alarm.due = alarm.set;
    computer.store().set_agenda(bee, &agenda).unwrap();
    computer.ok(&["service", "start"]).await;

    let wake_up = owner.notice(mention.thread(), "wake-up").await;
    assert_eq!(owner.answer(&wake_up).await.text, REPLY);
    let requests = provider.requests();
    let mut bodies = requests.iter().map(|request| request.body.to_string());
    let woken = bodies.rfind(|body| body.contains("I asked to be woken now.")).unwrap();
    assert_has!(woken, "From you, ", "> See whether the build is green.", "when you will be back");
}
