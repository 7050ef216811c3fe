use super::*;

impl Bench {
    fn replace_run(&mut self) {
        let listener = Box::new(self.inbox.listener.clone());
        self.feed(InboxInput::RunReplaced(listener));
    }
}

#[test]
fn the_faults_of_an_earlier_run_neither_hold_nor_end_the_present_one() {
    let mut bench = Bench::new();
    let [drifting, refused] = [(); 2].map(|()| bench.ask());
    [drifting, refused].into_iter().for_each(|thread| bench.prompt(thread));
    bench.replace_run();
    let error = Error::refused("no", "wait");
    bench.end(drifting, TurnEnd::Drifted(error.clone()));
    bench.end(refused, TurnEnd::Held(Hold { cause: HoldCause::Budget, error, until: None }));
    assert!(!bench.effects.iter().any(|effect| matches!(effect, InboxEffect::EndRun(_))));
    assert!(bench.inbox.hold().is_none());
    let turns: Vec<_> = bench.inbox.turns().map(|it| (it.thread, it.is_of_earlier_run)).collect();
    assert_eq!(turns, [(refused, false)]);
}

#[test]
fn a_drain_puts_off_only_unprompted_turns_and_waits_for_people_half_of_its_time() {
    let mut bench = Bench::new();
    let [asking, unprompted] = [(); 2].map(|()| bench.ask());
    bench.prompt(asking);
    bench.feed(InboxInput::Turn(asking, TurnInput::ToolAsked("ls".into())));
    bench.effects.clear();
    bench.feed(InboxInput::Draining(Some(100)));
    assert!(matches!(bench.effects[..], [InboxEffect::CancelTurn(it)] if it == unprompted));
    bench.end(unprompted, TurnEnd::Cancelled);
    assert_eq!((bench.inbox.turns().count(), bench.inbox.unsettled()), (1, 2));

    let is_denied = |bench: &Bench| {
        bench.effects.iter().any(|it| matches!(it, InboxEffect::DecideTool(_, Decision::TimedOut)))
    };
    for (wait, denied) in [(2, false), (50, true)] {
        assert_eq!(bench.inbox.wake_at(), Some(START + wait));
        bench.now = START + wait;
        bench.feed(InboxInput::Tick);
        assert_eq!(is_denied(&bench), denied);
    }
    let notices = bench.disk.posts.values().filter(|post| post.draft.purpose == Purpose::Info);
    let notices: Vec<_> = notices.map(|post| (post.draft.thread, &post.draft.text)).collect();
    assert!(
        matches!(notices[..], [(one, text), (two, _)] if (one, two) == (asking, unprompted) && text.contains("48 s"))
    );

    bench.feed(InboxInput::Draining(None));
    assert_eq!(bench.inbox.turns().count(), 2);
}
