//! The one table of keys. Presses, hints, the help and the controls all read it.

use ratatui::crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, F, Home, Left, PageDown, PageUp, Right, Tab, Up,
};
use ratatui::crossterm::event::{KeyEvent, KeyModifiers};

use super::form::{Form, Input};
use super::rows::{Row, Screen};
use super::world::Member;
use super::{App, Flow, Mode, Pane, Side, Verb};
use crate::client::OperationState;
use crate::model::agent::status::State;

/// Lines that Page Up and Page Down move.
const PAGE: isize = 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Quit,
    Help,
    /// Leaves or cancels the innermost thing.
    Escape,
    Go(Screen),
    Focus(Pane),
    Show(Side),
    Move(isize),
    /// Moves through a form's long text.
    Scroll(isize),
    Select(usize),
    Filter,
    Submit,
    Pick(usize),
    Previous,
    NewLine,
    Begin(Flow),
}

pub struct Binding {
    pub keys: Vec<KeyEvent>,
    pub what: &'static str,
    pub action: Action,
    /// It is named at the bottom, and not only in the help.
    pub is_hint: bool,
}

impl Binding {
    pub fn takes(&self, pressed: KeyEvent) -> bool {
        let held = pressed.modifiers - KeyModifiers::SHIFT;
        self.keys.iter().any(|key| key.code == pressed.code && key.modifiers == held)
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.keys.iter().map(|key| match key.code {
            Char(c) if key.modifiers == KeyModifiers::CONTROL => {
                format!("^{}", c.to_ascii_uppercase())
            }
            Enter => "Enter".into(),
            BackTab => "Shift-Tab".into(),
            PageUp => "PgUp".into(),
            PageDown => "PgDn".into(),
            Up => "↑".into(),
            Down => "↓".into(),
            Left => "←".into(),
            Right => "→".into(),
            code => code.to_string(),
        })
    }

    pub fn name(&self) -> String {
        self.names().next().unwrap_or_default()
    }

    fn quiet(self) -> Self {
        Self { is_hint: false, ..self }
    }

    fn control(mut self) -> Self {
        self.keys.iter_mut().for_each(|key| key.modifiers = KeyModifiers::CONTROL);
        self
    }
}

fn bind(keys: &[KeyCode], what: &'static str, action: Action) -> Binding {
    Binding { keys: keys.iter().map(|&code| code.into()).collect(), what, action, is_hint: true }
}

fn begin(key: char, what: &'static str, flow: Flow) -> Binding {
    bind(&[Char(key)], what, Action::Begin(flow))
}

/// What the keys do in `mode`, the most useful first. Where there is a field,
/// none is a key that types or edits.
pub fn bindings(app: &App, mode: Mode) -> Vec<Binding> {
    let mut table = match (mode, &app.form) {
        (Mode::Form, Some(form)) => of_form(form),
        (Mode::Help, _) => {
            let close = bind(&[Esc, Char('?'), Char('q'), F(1)], "close", Action::Escape);
            [close].into_iter().chain(moves(true)).collect()
        }
        (Mode::Filter, _) => {
            let keep = bind(&[Enter, Tab], "keep", Action::Submit);
            [keep, bind(&[Esc], "clear", Action::Escape)].into_iter().chain(moves(false)).collect()
        }
        (Mode::Chat, _) => of_chat(app),
        _ => of_screen(app),
    };
    match mode {
        Mode::Help => {}
        Mode::Browse => table.push(bind(&[Char('?'), F(1)], "help", Action::Help)),
        _ => table.push(bind(&[F(1)], "help", Action::Help)),
    }
    table.push(bind(&[Char('c'), Char('q')], "quit", Action::Quit).control().quiet());
    table
}

/// The buttons of This host.
pub fn controls(app: &App) -> Vec<Binding> {
    if app.world.local_host().is_none() {
        let can = app.world.is_blank() || app.world.catalog().is_some();
        return can.then(|| begin('s', "Set up this computer", Flow::SetUp)).into_iter().collect();
    }
    vec![
        begin('g', "Register agent", Flow::Register),
        begin('p', "Add provider", Flow::AddProvider),
        begin('r', "Add runtime", Flow::AddRuntime),
        begin('s', "Start the service", Flow::StartService),
        begin('x', "Stop the service", Flow::StopService),
    ]
}

fn moves(has_no_field: bool) -> Vec<Binding> {
    let keys = |arrow, letter| if has_no_field { vec![arrow, Char(letter)] } else { vec![arrow] };
    let mut table = vec![
        bind(&keys(Up, 'k'), "up", Action::Move(-1)),
        bind(&keys(Down, 'j'), "down", Action::Move(1)),
        bind(&[PageUp], "a page up", Action::Move(-PAGE)),
        bind(&[PageDown], "a page down", Action::Move(PAGE)),
    ];
    if has_no_field {
        table.push(bind(&[Home], "to the top", Action::Move(-isize::MAX)));
        table.push(bind(&[End], "to the end", Action::Move(isize::MAX)));
    }
    table.into_iter().map(Binding::quiet).collect()
}

fn of_form(form: &Form) -> Vec<Binding> {
    let cancel = bind(&[Esc], "cancel", Action::Escape);
    if !form.is_open {
        return vec![cancel];
    }
    let mut table = match form.question.input {
        Input::Lines => vec![
            bind(&[Char('s')], "save", Action::Submit).control(),
            bind(&[Enter], "new line", Action::NewLine).quiet(),
        ],
        _ if form.has_choices() => vec![
            bind(&[Enter], "choose", Action::Submit),
            bind(&[Up], "up", Action::Move(-1)).quiet(),
            bind(&[Down, Tab], "down", Action::Move(1)).quiet(),
        ],
        _ => vec![bind(&[Enter], "next", Action::Submit)],
    };
    table.push(cancel);
    if !form.question.earlier.is_empty() {
        table.push(bind(&[BackTab], "back", Action::Previous));
    }
    table.push(bind(&[PageUp], "read back", Action::Scroll(-3)).quiet());
    table.push(bind(&[PageDown], "read on", Action::Scroll(3)).quiet());
    table
}

fn of_chat(app: &App) -> Vec<Binding> {
    let asking = app.member().filter(|member| member.summary.approvals > 0);
    let review = |member: &Member| {
        begin('r', "review", Flow::Steer(member.agent.clone(), Verb::Approve)).control()
    };
    let mut table: Vec<_> = asking.map(review).into_iter().collect();
    table.extend([
        bind(&[Enter], "send", Action::Submit),
        bind(&[Esc], "leave", Action::Escape),
        bind(&[Char('j')], "new line", Action::NewLine).control(),
        bind(&[Tab], "to the list", Action::Focus(Pane::List)).quiet(),
    ]);
    table.extend(moves(false));
    table
}

fn of_screen(app: &App) -> Vec<Binding> {
    let (screen, is_set_up) = (app.screen, app.world.catalog().is_some());
    let mut table = Vec::new();
    if screen == Screen::Host {
        let controls = controls(app);
        let chosen = controls.get(app.control).filter(|_| app.pane == Pane::Side);
        table.extend(chosen.map(|control| bind(&[Enter], "choose", control.action.clone())));
        table.extend(controls.into_iter().map(Binding::quiet));
    }
    match app.row() {
        Some(Row::Agent(member)) if screen == Screen::Agents => table.extend(of_agent(member)),
        Some(Row::Provider(provider)) => table.extend([
            begin('e', "new key", Flow::ReplaceKey(provider.name.clone())),
            begin('d', "remove", Flow::RemoveProvider(provider.name.clone())),
        ]),
        Some(Row::Runtime(runtime)) if !runtime.retired => {
            table.push(begin('d', "retire", Flow::RetireRuntime(runtime.name.clone())));
        }
        Some(Row::Operation(it))
            if matches!(it.state, OperationState::Pending | OperationState::Unknown) =>
        {
            table.push(begin('r', "retry", Flow::Retry(it.id)));
        }
        Some(Row::Plugin(plugin)) if plugin.source.is_some() => {
            table.push(begin('d', "remove", Flow::RemovePlugin(plugin.name.clone())));
        }
        _ => {}
    }
    match screen {
        Screen::Agents if app.world.is_signed_in() => {
            table.insert(table.len().min(3), begin('n', "new", Flow::Create));
        }
        Screen::Agents if is_set_up => table.push(begin('i', "sign in", Flow::SignIn)),
        Screen::Plugins if is_set_up => table.push(begin('n', "install", Flow::InstallPlugin)),
        _ => {}
    }
    table.extend([
        match app.pane {
            Pane::List => bind(&[Tab, Enter, BackTab], "details", Action::Focus(Pane::Side)),
            Pane::Side => bind(&[Tab, BackTab], "list", Action::Focus(Pane::List)),
        },
        bind(&[Char('/')], "filter", Action::Filter),
        bind(&[Right], "next screen", Action::Go(screen.after(1))),
        bind(&[Left], "previous screen", Action::Go(screen.after(Screen::ALL.len() - 1))).quiet(),
        bind(&[Esc], "back, or cancel", Action::Escape).quiet(),
        bind(&[Char('q')], "quit", Action::Quit),
    ]);
    let go = |(digit, to): (char, Screen)| bind(&[Char(digit)], to.title(), Action::Go(to)).quiet();
    table.extend(('1'..).zip(Screen::ALL).map(go));
    table.extend(moves(true));
    table
}

fn of_agent(Member { agent, summary }: &Member) -> Vec<Binding> {
    let steer = |key, what, verb| begin(key, what, Flow::Steer(agent.clone(), verb));
    let hinted = |is_hint, binding| Binding { is_hint, ..binding };
    let is_stopped = summary.state == State::Stopped;
    let mut table = Vec::new();
    if summary.approvals > 0 {
        table.push(steer('a', "approval", Verb::Approve));
    }
    table.extend([
        hinted(is_stopped, steer('s', "start", Verb::Start)),
        bind(&[Char('c')], "chat", Action::Show(Side::Chat)),
        hinted(!is_stopped, steer('x', "stop", Verb::Stop)),
        hinted(!is_stopped, steer('r', "restart", Verb::Restart)),
        bind(&[Char('l')], "log", Action::Show(Side::Log)),
        bind(&[Char('i')], "overview", Action::Show(Side::Overview)).quiet(),
        steer('e', "edit profile", Verb::EditProfile),
        steer('u', "use another runtime", Verb::ChangeRuntime).quiet(),
        steer('o', "choose a configuration", Verb::Configure).quiet(),
        steer('m', "move to another host", Verb::Move).quiet(),
        steer('d', "remove", Verb::Remove).quiet(),
    ]);
    table
}
