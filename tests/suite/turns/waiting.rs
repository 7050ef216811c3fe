//! A turn that waits for its caller. The test is that caller, so that it can keep the turn waiting.

use std::cell::Cell;
use std::sync::Arc;

use beehive::keeper::{Launcher, Mark};
use beehive::model::agent::conversation::ConversationId;
use beehive::model::agent::selection::Selection;
use beehive::model::agent::turn::{Decision, TurnEnd};
use beehive::model::{Key, Permissions};
use beehive::provider::loopback::{Answer, Loopback};
use beehive::run::{HostContext, Pool, Turn, TurnEvent};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{BEEHIVE, Computer, mcp, soon};

/// A run on the fake harness, with no service around it.
struct BareRun {
    provider: Loopback,
    context: Arc<HostContext>,
    agent: Key,
    pool: Arc<Pool>,
    /// The conversation and the session that all its turns have.
    last: Cell<Option<(ConversationId, String)>>,
    computer: Computer,
}

struct RunningTurn {
    events: mpsc::Receiver<TurnEvent>,
    cancel: CancellationToken,
    end: JoinHandle<TurnEnd>,
}

impl BareRun {
    async fn new(permissions: Permissions) -> Self {
        let computer = Computer::new().await;
        let provider = computer.add_fake_runtime().await;
        let launcher = Launcher::new(BEEHIVE.into());
        let context =
            HostContext::new(computer.layout(), computer.store(), launcher, Mark::random());
        let context = context.await.unwrap();
        let agent = Key::of(&nostr::Keys::generate());
        let selection =
            Selection { permissions: Some(permissions), ..Selection::new("fake".parse().unwrap()) };
        let catalog = context.catalog.current();
        let name = "a".parse().unwrap();
        let (run, resolved) = catalog.resolve(&name, &selection).await.unwrap();
        let pool = Pool::new(context.clone(), agent, name, run, Some(resolved));
        Self { provider, context, agent, pool, last: Cell::default(), computer }
    }

    async fn limit(&self, name: &str, seconds: u32) {
        self.computer.ok(&["limit", "set", name, &seconds.to_string()]).await;
        self.context.catalog.refresh().await.unwrap();
    }

    async fn start(&self, steps: &str) -> RunningTurn {
        let (conversation, session) = self.last.take().unzip();
        let destination = self.pool.without_thread(conversation).await.unwrap();
        let lease = self.pool.begin(destination, session.as_deref(), &|_| {}).await.unwrap();
        self.last.set(Some((lease.conversation().id, lease.session().into())));
        let (sender, events) = mpsc::channel(8);
        let cancel = CancellationToken::new();
        let cancelled = cancel.clone();
        let pool = self.pool.clone();
        let prompt = format!("> {steps}");
        let limits = self.context.limits();
        let end = tokio::spawn(async move {
            let session = &lease.session().to_owned();
            let turn = Turn { session, prompt, limits, cancel: &cancelled, events: &sender };
            pool.execute(lease, turn).await
        });
        RunningTurn { events, cancel, end }
    }

    fn home_file(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.computer.home_file(self.agent, name)).ok()
    }
}

impl RunningTurn {
    /// The next event that asks for something.
    async fn next(&mut self) -> TurnEvent {
        loop {
            match soon("an event", self.events.recv()).await.expect("the turn has ended") {
                TurnEvent::Activity(_) => {}
                event => return event,
            }
        }
    }

    async fn tools_begun(&mut self) -> oneshot::Sender<()> {
        let TurnEvent::ToolsBegun(acknowledge) = self.next().await else { panic!("another event") };
        acknowledge
    }

    async fn approval(&mut self) -> (String, oneshot::Sender<Decision>) {
        let TurnEvent::Approval { input, decision, .. } = self.next().await else {
            panic!("another event")
        };
        (input, decision)
    }

    async fn end(self) -> TurnEnd {
        soon("the turn's end", self.end).await.unwrap()
    }
}

#[tokio::test]
async fn no_tool_runs_without_the_acknowledgement() {
    let run = BareRun::new(Permissions::Allow).await;
    run.provider.always(Answer::Shell("deploy".into()));
    run.limit("cancel", 1).await;
    for steps in ["unasked; say ran", "permission ls"] {
        let mut turn = run.start(steps).await;
        drop(turn.tools_begun().await);
        assert_eq!(turn.end().await, TurnEnd::Cancelled);
    }
    assert_eq!(run.home_file("ran"), None);
    assert!(run.home_file("decision").is_none_or(|decision| !decision.contains("allow")));

    let mut turn = run.start("unasked; say ran").await;
    turn.tools_begun().await.send(()).unwrap();
    assert_eq!(turn.end().await, TurnEnd::Reply { text: "ran".into(), denied: vec![] });
    assert!(run.home_file("ran").is_some());
}

#[tokio::test]
async fn a_waiting_turn_notices_a_cancel_a_death_and_its_deadline_but_no_silence() {
    let run = BareRun::new(Permissions::Ask).await;
    run.provider.always(Answer::Hang);
    run.limit("cancel", 1).await;
    // Returns the turn, and the channel on which it waits in vain.
    let waiting = async |for_approval: bool| {
        let requests = run.provider.requests().len();
        let mut turn = run.start("request ls; model; crash").await;
        let acknowledge = turn.tools_begun().await;
        run.provider.request(requests).await;
        if !for_approval {
            return (turn, Box::new(acknowledge) as Box<dyn Send>);
        }
        acknowledge.send(()).unwrap();
        let decision = turn.approval().await.1;
        (turn, Box::new(decision) as Box<dyn Send>)
    };
    for for_approval in [false, true] {
        let (turn, _unanswered) = waiting(for_approval).await;
        turn.cancel.cancel();
        assert_eq!(turn.end().await, TurnEnd::Cancelled);

        let (turn, _unanswered) = waiting(for_approval).await;
        run.provider.release();
        let TurnEnd::Crashed(error) = turn.end().await else { panic!("no crash") };
        assert_has!(error, "status 3");
    }
    run.limit("silence", 3).await;
    run.limit("turn", 5).await;
    run.provider.once(Answer::Shell("deploy".into()));
    let mut at_the_gate = run.start("unasked").await;
    let _acknowledge = at_the_gate.tools_begun().await;
    let (at_the_owner, _decision) = waiting(true).await;
    for turn in [at_the_gate, at_the_owner] {
        let TurnEnd::Overdue { error, .. } = turn.end().await else { panic!("not overdue") };
        assert_has!(error, "did not finish within 5 s");
    }
}

#[tokio::test]
async fn an_answer_does_not_wait_for_the_acknowledgement() {
    let run = BareRun::new(Permissions::Allow).await;
    let mut turn = run.start("tool; done; say Done.").await;
    let _unanswered = turn.tools_begun().await;
    assert_eq!(turn.end().await, TurnEnd::Reply { text: "Done.".into(), denied: vec![] });
}

#[tokio::test]
async fn questions_come_one_at_a_time_and_only_a_yes_allows() {
    let run = BareRun::new(Permissions::Ask).await;
    let mut turn = run.start("request one; request two; permission three").await;
    turn.tools_begun().await.send(()).unwrap();
    for (command, answer) in
        [("one", None), ("two", Some(Decision::TimedOut)), ("three", Some(Decision::Approved))]
    {
        let (input, decision) = turn.approval().await;
        assert_eq!(input, format!("command: {command}"));
        if let Some(answer) = answer {
            decision.send(answer).unwrap();
        }
    }
    let denied = vec!["Shell".into(), "Shell (not approved in time)".into()];
    assert_eq!(turn.end().await, TurnEnd::Reply { text: "allow_once".into(), denied });
}

#[tokio::test]
async fn a_call_of_the_hosts_tools_is_an_event_of_its_turn_alone() {
    let run = BareRun::new(Permissions::Allow).await;
    run.limit("cancel", 1).await;
    let TurnEnd::Reply { text: socket, .. } = run.start("socket").await.end().await else {
        panic!("no reply")
    };
    let call = || {
        let socket = socket.clone();
        tokio::task::spawn_blocking(move || mcp::call(BEEHIVE, &socket, "post", json!({ "a": 1 })))
    };
    assert_has!(call().await.unwrap(), "only during a turn");

    run.provider.once(Answer::Hang);
    let mut turn = run.start("model").await;
    run.provider.request(0).await;
    let calling = call();
    turn.tools_begun().await.send(()).unwrap();
    let TurnEvent::ToolCall(called) = turn.next().await else { panic!("another event") };
    assert_eq!((called.name.as_str(), called.arguments), ("post", json!({ "a": 1 })));
    called.result.send(Ok("posted".into())).unwrap();
    assert_eq!(calling.await.unwrap(), "posted");
    turn.cancel.cancel();
    assert_eq!(turn.end().await, TurnEnd::Cancelled);
}

#[tokio::test]
async fn a_death_during_an_approval_is_told_in_the_thread() {
    let scene = Scene::new(&["--permissions", "ask"]).await;
    scene.provider.once(Answer::Hang);
    let mention = scene.mention("request ls; model; crash").await;
    scene.owner.notice(mention.thread(), "approval").await;
    scene.provider.request(0).await;
    scene.provider.release();
    assert_has!(scene.outcome(&mention).await, "interrupted: ", "status 3");
}
