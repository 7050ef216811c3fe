//! A faulty call fails alone, with its cause and its culprit.

use beehive::contract::{EndedTurn, HarnessState, Judgement};

use super::forge::{Forge, RETURN_TOO_MUCH, launch};
use crate::assert_has;

fn turn() -> EndedTurn {
    EndedTurn {
        messages: Vec::new(),
        used_tools: false,
        answer: Ok("{}".into()),
        provider_status: None,
    }
}

#[tokio::test]
async fn a_faulty_call_fails_and_the_next_one_works() {
    let huge_reply = format!(
        "{}{}",
        RETURN_TOO_MUCH.replace("(return (i32.const 1048576))", ""),
        "(i32.store (i32.const 1048580) (i32.const 0)) (return (i32.const 1048580))"
    );
    for (fault, cause) in [
        ("(loop (br 0))", "ran too long"),
        (
            "(loop (memory.fill (i32.const 1048576) (i32.const 0) (i32.const 1048576)) (br 0))",
            "ran too long",
        ),
        ("(unreachable)", "crashed"),
        ("(drop (call 7 (i32.const 0)))", "call stack exhausted"),
        ("(loop (drop (memory.grow (i32.const 100))) (br 0))", "used over 128 MiB of memory"),
        ("(return (i32.const -4))", "crashed"),
        (&huge_reply, "returned over 8 MiB"),
    ] {
        let resolved = Forge { fault: ("judge", fault), ..Forge::default() }.resolve().await;
        let error = resolved.judge(&launch(&resolved), &turn()).await.unwrap_err();
        assert_has!(error, "`judge` of the plugin `forged`", resolved.digest().short(), cause);
        assert_eq!(resolved.plan(&launch(&resolved)).await.unwrap().command.program, "forged");
    }
}

#[tokio::test]
async fn each_call_gets_a_fresh_instance_and_the_whole_memory() {
    // 2016 more pages make exactly 128 MiB.
    let resolved =
        Forge { fault: ("judge", "(drop (memory.grow (i32.const 2016)))"), ..Forge::default() }
            .resolve()
            .await;
    for _ in 0..2 {
        assert_eq!(
            resolved.judge(&launch(&resolved), &turn()).await,
            Ok(Judgement::Reply("Hello.".into()))
        );
    }
}

#[tokio::test]
async fn a_looping_call_leaves_the_thread_to_other_tasks() {
    let resolved = Forge { fault: ("assess", "(loop (br 0))"), ..Forge::default() }.resolve().await;
    let launch = launch(&resolved);
    tokio::select! {
        biased;
        _ = resolved.assess(&[]) => panic!("the loop held the only thread until its end"),
        planned = resolved.plan(&launch) => assert!(planned.is_ok()),
    }
}

#[tokio::test]
async fn a_contracts_text_cannot_steer_a_terminal() {
    let resolved = Forge { replies: "One\u{1b}[2J\nTwo", ..Forge::default() }.resolve().await;
    let reply = resolved.judge(&launch(&resolved), &turn()).await.unwrap();
    assert_eq!(reply, Judgement::Reply("One\u{fffd}[2J\nTwo".into()));
    let availability = resolved.assess(&[]).await.unwrap();
    assert_eq!(
        (availability.state, availability.detail.as_str()),
        (HarnessState::Available, "all\u{fffd}[2J found")
    );
}
