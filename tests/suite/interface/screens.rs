//! Each screen at three sizes. `INSTA_UPDATE=always` rewrites the snapshots.

use beehive::client::{ConversationList, ConversationRow, Operation, OperationState, PluginInfo};
use beehive::model::agent::conversation::{Conversation, Place};
use beehive::model::agent::conversation_report::{ConversationReport, ConversationState};
use beehive::model::agent::record::{RecordEntry, RecordKind};
use beehive::model::agent::status::{Approval, Detail, LogLine, State, Summary, TurnReport};
use beehive::model::buzz::message::Thread;
use beehive::model::buzz::post::Purpose;
use beehive::model::catalog::plugin::{Grant, Right, RightKind};
use beehive::model::catalog::workspace::WorkDiff;
use beehive::model::{Digest, Error};
use beehive::relay::LinkState;
use beehive::service::Status;
use beehive::tui::state::JobUpdate;
use beehive::tui::state::form::{AnswerKind, FormChoice, FormQuestion};
use beehive::tui::state::known::{ChatPost, DataUpdate, LocalCatalog};
use ratatui::crossterm::event::KeyCode;
use uuid::Uuid;

use super::scene::*;

/// Every scene, with `said` wherever other people's text can be.
fn scenes(said: &str) -> Vec<(&'static str, Scene)> {
    let error = || Error::unavailable(format!("it went wrong: {said}"), "run `beehive doctor`");
    let bare =
        || LocalCatalog { providers: vec![], runtimes: vec![], registered: vec![], ..catalog() };
    let signed_out = || LocalCatalog { signed_in: Ok(false), ..catalog() };
    let down = Status { connection: LinkState::Down(error()), loaded_revision: 6, ..status() };
    let setup = FormQuestion {
        earlier: vec![("This computer", "host".into()), ("Name", "desk".into())],
        label: "Owner",
        help: "The public key of whoever steers the agents.".into(),
        ..FormQuestion::default()
    };
    let choices =
        (1..30).map(|it| FormChoice::new(format!("harness-{it}"), format!("missing: {said}")));
    let choice = FormQuestion {
        label: "Harness",
        input: AnswerKind::OneOf(choices.collect()),
        ..setup.clone()
    };
    let key = FormQuestion {
        label: "Key",
        input: AnswerKind::Secret,
        problem: Some(error()),
        ..FormQuestion::default()
    };
    let initial = format!("Be brief.\n\n{said}");
    let profile = FormQuestion {
        label: "Profile",
        input: AnswerKind::Lines,
        initial,
        ..FormQuestion::default()
    };
    let options = AnswerKind::OneOf(vec![
        FormChoice::new("deny", ""),
        FormChoice::new("approve", "this once"),
    ]);
    let help = format!("{said}\n").repeat(20);
    let approval =
        FormQuestion { label: "Approval", help, input: options, ..FormQuestion::default() };
    let id = nostr::EventId::all_zeros();
    let turn = |approval| TurnReport {
        thread: Thread { channel: Uuid::nil(), root: id },
        started: NOON + 60,
        activity: said.into(),
        approval,
        question: None,
        mentions: vec![],
        wait: None,
        is_of_earlier_run: false,
    };
    let working = || Scene::busy().detailed(Detail { turns: vec![turn(None)], ..detail() });
    let asking = || {
        let summary = Summary { approvals: 1, waiting: 1, ..summary(1, "scout", State::Running) };
        let turns = vec![turn(Some(Approval { id, text: said.into(), can_last: true }))];
        Scene::busy()
            .told(listing(desk(), true, vec![summary]))
            .detailed(Detail { turns, ..detail() })
    };
    let log = (1..=50).map(|number| LogLine {
        number,
        at: NOON + number,
        text: format!("line {number}: {said}"),
    });
    let post = |post| DataUpdate::Post(scout().key, post, true);
    let chat = || working().typed("c").pasted(said).key(KeyCode::Enter);
    let operation = |(number, state)| Operation {
        id: Uuid::from_u128(number),
        at: NOON + number as u64,
        verb: "start",
        agent: name("scout"),
        host: name("far"),
        state,
        error: (state == OperationState::Failed).then(error),
    };
    let states = [
        OperationState::Done,
        OperationState::Unknown,
        OperationState::Pending,
        OperationState::Failed,
    ];
    let operations = |all| Scene::busy().typed("3").told(DataUpdate::Operations(all));
    let plugin = |called: &str, source, error| PluginInfo {
        metadata: Default::default(),
        signer: None,
        name: called.into(),
        source,
        digest: Some(Digest::of(called)),
        grant: Grant(
            [Right { harness: name(called), kind: RightKind::Harness, what: said.into() }].into(),
        ),
        replaced: vec![],
        error,
    };
    let installed =
        vec![plugin("mine", Some(said.into()), Some(error())), plugin("custom", None, None)];
    let plugins = |all| Scene::busy().typed("4").told(DataUpdate::Plugins(all));
    let conversation = |number: u8, state, unpublished| {
        let record = Conversation {
            id: [number; 5].into(),
            agent: scout().key,
            agent_name: scout().name,
            thread: Some(Thread { channel: Uuid::nil(), root: id }),
            is_dm: false,
            channel_name: Some("general".into()),
            topic: said.into(),
            workspace: Some(name("app")),
            place: Place::Checkout("https://forge.example/app.git".into()),
            branch: Some("beehive/scout/a1a1a1a1a1".into()),
            reached_all: false,
            began: NOON,
            used: NOON,
        };
        let folder = "/state/conversations/a1a1a1a1a1/work".into();
        let report = ConversationReport {
            record,
            state,
            folder,
            unpublished,
            work: None,
            pushed: vec![],
            error: None,
            spend: super::scene::spend(310_000, "0.42"),
        };
        ConversationRow { report, host: desk() }
    };
    let conversations = |all| Scene::busy().typed("5").told(DataUpdate::Conversations(all));
    let listed = ConversationList {
        conversations: vec![
            conversation(0xa1, ConversationState::Idle, Some(true)),
            conversation(0xb2, ConversationState::Working, Some(false)),
            conversation(0xc3, ConversationState::Packed, None),
        ],
        ..ConversationList::default()
    };
    let text = format!("diff --git a/a b/a\n@@ -1 +1 @@\n-    old\n+    {said}\n");
    let diff = DataUpdate::Diff([0xa1; 5].into(), Ok(WorkDiff { text, truncated: true }));
    let entries = [
        (RecordKind::Asked, format!("Ann: {said}")),
        (RecordKind::Command, "cargo test".into()),
        (RecordKind::Command, "failed: cargo test".into()),
        (RecordKind::Ended, "Done in 59 s · 48.2k tokens, $0.31".into()),
    ];
    let entry = |(number, (kind, text))| RecordEntry { number, at: NOON + number, kind, text };
    let record = DataUpdate::Record([0xa1; 5].into(), Ok((1..).zip(entries).map(entry).collect()));
    let progress = format!("Working for 35 s · `cargo test`\n\n- [x] Read\n- [ ] {said} ← now");
    vec![
        ("record", conversations(Ok(listed.clone())).typed("l").told(record)),
        ("chat_working", chat().told(DataUpdate::Progress(scout().key, Some(progress)))),
        ("loading", Scene::new()),
        (
            "set_up",
            Scene::new().told(DataUpdate::Local(Box::new((Ok(None), Ok(None))))).asked(setup),
        ),
        (
            "host_broken",
            Scene::new().told(DataUpdate::Local(Box::new((Err(error()), Err(error()))))),
        ),
        ("host_empty", Scene::of(bare(), None)),
        ("host", Scene::busy().typed("1")),
        ("host_provider", Scene::busy().typed("1").key(KeyCode::Tab).typed("jjjj")),
        ("host_unpaired", Scene::of(signed_out(), Some(down))),
        ("form_choice", Scene::busy().typed("1r").asked(choice).typed("2").key(KeyCode::Down)),
        ("form_refused", Scene::busy().typed("1p").asked(key).pasted("a-secret")),
        ("form_busy", Scene::busy().typed("1r").step(JobUpdate::Busy(said.into()))),
        ("form_profile", Scene::busy().typed("e").asked(profile)),
        ("form_approval", asking().typed("a").asked(approval)),
        ("agents_signed_out", Scene::of(signed_out(), Some(status())).typed("2")),
        ("agents_empty", Scene::with(vec![])),
        ("agents", working()),
        ("agents_asking", asking().key(KeyCode::Tab)),
        ("agents_held", Scene::busy().typed("/held").key(KeyCode::Enter).key(KeyCode::Tab)),
        (
            "agents_failed",
            Scene::busy()
                .told(DataUpdate::Hosts(Err(error())))
                .typed("s")
                .step(JobUpdate::End(Err(error()))),
        ),
        ("log", working().typed("l").told(DataUpdate::Log(scout(), Ok(log.collect())))),
        ("log_failed", Scene::busy().typed("l").told(DataUpdate::Log(scout(), Err(error())))),
        ("chat_empty", Scene::busy().typed("c")),
        ("chat", chat().told(post(ChatPost::Agent(Purpose::Answer, said.repeat(3)))).pasted(said)),
        ("chat_failed", chat().detailed(detail()).told(post(ChatPost::Failure(error())))),
        ("operations", operations(Ok((1..).zip(states).map(operation).collect()))),
        ("operations_empty", operations(Ok(vec![]))),
        ("operations_failed", operations(Err(error()))),
        ("plugins", plugins(Ok(installed))),
        ("plugins_failed", plugins(Err(error()))),
        ("conversations", conversations(Ok(listed)).told(diff)),
        ("conversations_empty", conversations(Ok(ConversationList::default()))),
        ("conversations_failed", conversations(Err(error()))),
        ("help", Scene::busy().typed("?")),
    ]
}

#[test]
fn each_screen_is_as_it_was_approved() {
    for (title, mut scene) in scenes(WIDE) {
        let screens =
            [(120, 40), (80, 24), (40, 16)].map(|(columns, rows)| scene.text(columns, rows));
        insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!(title, screens.join("\n"));
        });
    }
}

#[test]
fn other_peoples_text_cannot_steer_the_terminal() {
    let mut shown = 0;
    for (title, mut scene) in scenes("a\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}z") {
        let text = scene.text(120, 40);
        assert!(
            !text.contains(|c: char| c == '\u{202e}' || (c.is_control() && c != '\n')),
            "{title}"
        );
        shown += usize::from(text.contains("a\u{fffd}]0;title\u{fffd}"));
    }
    assert!(shown > 15, "{shown}");
}

#[test]
fn any_size_is_drawn_or_refused() {
    for (title, mut scene) in scenes(&WIDE.repeat(12)) {
        for (columns, rows) in [(1, 1), (39, 16), (40, 15), (40, 16), (79, 17), (80, 16), (201, 16)]
        {
            let text = scene.text(columns, rows);
            assert_eq!(text.contains("Agents"), columns >= 40 && rows >= 16, "{title}:\n{text}");
        }
    }
}
