//! What keys, clicks and pastes do.

use beehive::model::agent::status::State;
use beehive::tui::state::field::FIELD_LIMIT;
use beehive::tui::state::form::{AnswerKind, FormChoice, FormQuestion};
use beehive::tui::state::keys::bindings;
use beehive::tui::state::{AgentVerb, AppEvent, Flow, JobUpdate, WorkRequest};
use ratatui::crossterm::event::{self, KeyCode, MouseButton, MouseEvent, MouseEventKind};

use super::scene::*;
use crate::assert_has;

fn asking(input: AnswerKind) -> Scene {
    Scene::busy().typed("n").asked(FormQuestion { label: "Name", input, ..FormQuestion::default() })
}

fn answer(scene: Scene) -> String {
    match scene.key(KeyCode::Enter).requests.pop() {
        Some(WorkRequest::Answer(1, Some(answer))) => answer,
        _ => panic!("nothing was answered"),
    }
}

fn selected(scene: &Scene) -> String {
    scene.app.member().unwrap().agent.name.to_string()
}

/// Uses the mouse where `text` is first shown.
fn point(mut scene: Scene, kind: MouseEventKind, text: &str) -> Scene {
    let screen = scene.text(120, 40);
    let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains(text)).unwrap();
    let row = row as u16;
    let column = line.split(text).next().unwrap().chars().count() as u16;
    let mouse = MouseEvent { kind, column, row, modifiers: event::KeyModifiers::NONE };
    scene.given(AppEvent::Input(event::Event::Mouse(mouse)))
}

fn click(scene: Scene, text: &str) -> Scene {
    point(scene, MouseEventKind::Down(MouseButton::Left), text)
}

#[test]
fn shortcuts_never_take_a_fields_keys() {
    let all: String = ('!'..='~').collect();
    assert_eq!(answer(asking(AnswerKind::Line).typed(&all)), all);
    let chat = Scene::busy().typed("c").typed(&all).key(KeyCode::Enter);
    assert!(chat.requests == [WorkRequest::Say(scout(), all.clone())] && !chat.app.has_quit);
    let filter = Scene::busy().typed("/").typed(&all);
    assert!(filter.app.list().filter.text() == all && filter.requests.is_empty());
    assert!(Scene::busy().pasted(&all).requests.is_empty());
    assert!(Scene::busy().typed("q").app.has_quit);
}

#[test]
fn each_hint_names_a_key_that_does_it() {
    let screens = ["1", "2", "3", "4", "5", "c", "/", "?"].map(|keys| Scene::busy().typed(keys));
    for Scene { app, .. } in screens.into_iter().chain([asking(AnswerKind::Lines)]) {
        let table = bindings(&app, app.mode());
        for binding in &table {
            let taker = table.iter().find(|other| other.takes(binding.keys[0])).unwrap();
            assert_eq!(taker.action, binding.action, "{}", binding.name());
        }
    }
}

#[test]
fn a_field_edits_whole_letters_and_takes_pastes_up_to_its_limit() {
    let edited = asking(AnswerKind::Line).pasted("\u{feff} cafe\u{301}蜂\r\n").key(KeyCode::Left);
    assert_eq!(answer(edited.key(KeyCode::Backspace).typed("x")), "cafx蜂");
    let mut full = asking(AnswerKind::Line).pasted(&"a".repeat(FIELD_LIMIT)).pasted("b");
    assert_has!(full.text(120, 40), "at most 65536 bytes");
    assert_eq!(answer(full), "a".repeat(FIELD_LIMIT));
}

#[test]
fn an_exact_model_comes_first_and_any_can_be_typed() {
    let models = || {
        asking(AnswerKind::OneOfOrTyped(["m-mini", "m"].map(|it| FormChoice::new(it, "")).into()))
    };
    assert_eq!(answer(models().typed("m")), "m");
    assert_eq!(answer(models().typed("MIN")), "m-mini");
    assert_eq!(answer(models().typed("min").key(KeyCode::Down)), "min");
}

#[test]
fn escape_cancels_slow_work_and_an_idle_screen_needs_no_ticks() {
    let starting = Scene::busy().typed("s");
    assert!(starting.app.is_busy());
    let mut cancelled = starting.key(KeyCode::Esc).step(JobUpdate::End(Ok("too late".into())));
    let start = WorkRequest::Begin(1, Flow::Agent(scout(), AgentVerb::Start));
    assert!(cancelled.requests == [start, WorkRequest::Cancel(1)]);
    assert!(!cancelled.text(120, 40).contains("too late"));
    assert!(!cancelled.app.is_busy() && !asking(AnswerKind::Line).app.is_busy());
}

#[test]
fn the_selection_stays_on_its_agent_and_a_message_is_for_no_other() {
    let update = listing(desk(), true, vec![summary(7, "aaron", State::Running)]);
    assert_eq!(selected(&Scene::busy().told(update)), "scout");
    let gone = listing(desk(), false, vec![summary(7, "aaron", State::Running)]);
    let orphan = Scene::busy().typed("c").told(gone).typed("sd").key(KeyCode::Enter);
    assert!(orphan.requests.is_empty());
    assert!(orphan.key(KeyCode::Esc).app.member().is_some());
}

#[test]
fn the_mouse_selects_scrolls_and_presses() {
    let scene = click(Scene::busy(), "triage");
    assert_eq!(selected(&scene), "triage");
    let scene = point(scene, MouseEventKind::ScrollUp, "› triage");
    assert_eq!(selected(&scene), "tester");
    let scene = click(click(scene, "This host"), "Add provider");
    assert!(scene.requests == [WorkRequest::Begin(1, Flow::AddProvider)]);
    let scene = click(click(scene, "Plugins"), "cancel");
    assert!(scene.requests[1..] == [WorkRequest::Cancel(1)]);
    assert_has!(click(scene, "Controls").text(120, 40), "Register agent");
}

#[test]
fn a_thousand_agents_scroll_and_filter() {
    let agents = (1..=1000).map(|it| summary(it, &format!("agent-{it:04}"), State::Running));
    let mut scene = Scene::with(agents.collect()).key(KeyCode::End).key(KeyCode::PageUp);
    assert_has!(scene.text(80, 24), "990/1000", "› agent-0990");
    let mut scene = scene.typed("/DESK 077");
    assert_has!(scene.text(80, 24), "1/11", "› agent-0077", "agent-0779");
    assert_has!(scene.key(KeyCode::Down).key(KeyCode::Esc).text(80, 24), "770/1000");
}
