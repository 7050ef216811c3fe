use nostr::Keys;

use super::*;
use crate::model::authority::command::Configure;
use crate::model::authority::signed::Signed;
use crate::model::catalog::runtime::Runtime;
use crate::model::{Permissions, Workspace};

/// An owner's agent and two hosts.
pub(super) struct Cast {
    pub hosts: [Key; 2],
    agent: Key,
    attestation: Attestation,
}

impl Cast {
    pub(super) fn new() -> Self {
        let [one, two, agent] = [(); 3].map(|()| Key::of(&Keys::generate()));
        Self { hosts: [one, two], agent, attestation: Attestation::new(&Keys::generate(), agent) }
    }

    pub(super) fn command(&self, at: usize, revision: u64, action: Action) -> Command {
        Command {
            id: Uuid::new_v4(),
            host: self.hosts[at],
            agent: self.agent,
            revision,
            expires: 100,
            action,
        }
    }

    pub(super) fn place(&self, deed: AssignmentGrant, leave: Option<Command>) -> Action {
        Action::Place(Box::new(Placement {
            deed: Signed::pretend(deed),
            attestation: self.attestation.clone(),
            sealed_key: None,
            selection: Selection::new(name("r")),
            profile: None,
            card: Card::default(),
            channel_workspaces: Default::default(),
            schedules: Default::default(),
            leave: leave.map(Signed::pretend),
        }))
    }

    /// Added on the first host, and started.
    pub(super) fn running(&self) -> Slot {
        let deed = AssignmentGrant {
            id: Uuid::nil(),
            epoch: 1,
            agent: self.agent,
            name: name("a"),
            renames: 0,
            born: 0,
            host: Some(self.hosts[0]),
            from: None,
        };
        let add = self.place(deed, None);
        let Action::Place(placement) = &add else { unreachable!() };
        let mut slot = Slot::vacant(self.hosts[0], placement);
        for action in [add, Action::Start] {
            let id = self.give(&mut slot, action).0;
            for input in [
                SlotInput::Proven(id, Box::new(Ok(run_of(1)))),
                SlotInput::Finished(id, Ok(())),
                SlotInput::Finished(id, Ok(())),
            ] {
                slot.step(input);
            }
        }
        assert!(slot.run.is_some() && slot.task.is_none() && slot.announced);
        slot
    }

    fn give(&self, slot: &mut Slot, action: Action) -> (Uuid, Vec<SlotEffect>) {
        let command = self.command(0, slot.revision, action);
        (command.id, slot.step(SlotInput::Command(Box::new(command), 0)))
    }
}

pub(super) fn run_of(id: u128) -> Run {
    let model = "m".parse().unwrap();
    Run {
        id: Uuid::from_u128(id),
        started: 0,
        selection: Selection::new(name("r")),
        runtime: Runtime {
            name: name("r"),
            harness: name("h"),
            provider: None,
            model,
            effort: None,
            retired: false,
            overrides: Default::default(),
        },
        provider: None,
        workspace: Workspace::shared(name("w"), "/w".into()).into(),
        permissions: Permissions::Deny,
        sandboxed: true,
    }
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn errors(effects: &[SlotEffect]) -> Vec<String> {
    let error = |effect: &SlotEffect| {
        if let SlotEffect::Receipt(receipt, _) = effect {
            receipt.result.clone().err()
        } else {
            None
        }
    };
    effects.iter().filter_map(error).map(|error| error.message).collect()
}

#[test]
fn a_stale_expired_or_future_command_changes_nothing() {
    let (cast, mut slot) = with_slot();
    let before = slot.clone();
    let stop = cast.command(0, slot.revision, Action::Stop);
    let bad = [
        (Command { revision: 1, ..stop.clone() }, 0, "changed meanwhile"),
        (stop.clone(), 101, "expired 1 s ago"),
        (Command { expires: 901, ..stop }, 0, "in the future"),
    ];
    for (command, now, cause) in bad {
        assert!(errors(&slot.step(SlotInput::Command(Box::new(command), now)))[0].contains(cause));
        assert_eq!(slot, before);
    }
}

#[test]
fn a_restart_keeps_the_old_run_until_the_new_one_is_proven() {
    let (cast, mut slot) = with_slot();
    let (id, effects) = cast.give(&mut slot, Action::Restart);
    assert_eq!(effects, [SlotEffect::Work]);
    assert_eq!(
        errors(&slot.step(SlotInput::Proven(id, Box::new(Err(Error::system("no")))))),
        ["no"]
    );
    assert_eq!(slot.run, Some(run_of(1)));
}

#[test]
fn a_stop_cancels_a_pending_start_and_lasts() {
    let (cast, mut slot) = with_slot();
    let (restart, _) = cast.give(&mut slot, Action::Restart);
    assert_eq!(
        errors(&cast.give(&mut slot, Action::Stop).1),
        ["a later command cancelled this one"]
    );
    slot.step(SlotInput::Proven(restart, Box::new(Ok(run_of(2)))));
    slot.step(SlotInput::Recovered);
    assert_eq!(slot.run, None);
}

#[test]
fn configurations_change_only_the_next_run() {
    let (cast, mut slot) = with_slot();
    let mut configure =
        |change| errors(&cast.give(&mut slot, Action::Configure(change)).1).is_empty();
    assert!(
        configure(Configure::Create(name("fast"))) && !configure(Configure::Create(name("FAST")))
    );
    assert!(
        !configure(Configure::Remove(name("fast"))) && !configure(Configure::Select(name("other")))
    );
    cast.give(
        &mut slot,
        Action::Save { selection: Selection::new(name("quick")).into(), profile: None },
    );
    cast.give(&mut slot, Action::Configure(Configure::Select(name("default"))));
    assert_eq!(
        (&slot.selection().runtime, &slot.configurations.others[&name("fast")].runtime),
        (&name("r"), &name("quick"))
    );
    assert_eq!(slot.run, Some(run_of(1)));
}

fn with_slot() -> (Cast, Slot) {
    let cast = Cast::new();
    let slot = cast.running();
    (cast, slot)
}
