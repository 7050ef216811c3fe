//! The one table of keys. Presses, hints, the help and the controls all read it.

use ratatui::crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, F, Home, Left, PageDown, PageUp, Right, Tab, Up,
};
use ratatui::crossterm::event::{KeyEvent, KeyModifiers};

use super::form::{AnswerKind, Form};
use super::known::ListedAgent;
use super::rows::{ListRow, Screen};
use super::{AgentTab, AgentVerb, App, Flow, KeyFocus, Pane};
use crate::client::OperationState;
use crate::model::agent::status::State;

/// Lines that Page Up and Page Down move.
const PAGE: isize = 10;

/// What a key or a click does.
#[derive(Clone, Debug, PartialEq)]
pub enum UiAction {
    Quit,
    Help,
    /// Leaves or cancels the innermost thing.
    Escape,
    Go(Screen),
    Focus(Pane),
    Show(AgentTab),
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

/// Some keys, what they do, and how the help names that.
pub struct KeyBinding {
    pub keys: Vec<KeyEvent>,
    pub what: &'static str,
    pub action: UiAction,
    /// It is named at the bottom, and not only in the help.
    pub is_hint: bool,
}

impl KeyBinding {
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

fn bind(keys: &[KeyCode], what: &'static str, action: UiAction) -> KeyBinding {
    KeyBinding { keys: keys.iter().map(|&code| code.into()).collect(), what, action, is_hint: true }
}

fn begin(key: char, what: &'static str, flow: Flow) -> KeyBinding {
    bind(&[Char(key)], what, UiAction::Begin(flow))
}

/// What the keys do in `mode`, the most useful first. Where there is a field,
/// none is a key that types or edits.
pub fn bindings(app: &App, mode: KeyFocus) -> Vec<KeyBinding> {
    let mut table = match (mode, &app.form) {
        (KeyFocus::Form, Some(form)) => of_form(form),
        (KeyFocus::Help, _) => {
            let close = bind(&[Esc, Char('?'), Char('q'), F(1)], "close", UiAction::Escape);
            [close].into_iter().chain(moves(true)).collect()
        }
        (KeyFocus::Filter, _) => {
            let keep = bind(&[Enter, Tab], "keep", UiAction::Submit);
            [keep, bind(&[Esc], "clear", UiAction::Escape)]
                .into_iter()
                .chain(moves(false))
                .collect()
        }
        (KeyFocus::Chat, _) => of_chat(app),
        _ => of_screen(app),
    };
    match mode {
        KeyFocus::Help => {}
        KeyFocus::Browse => table.push(bind(&[Char('?'), F(1)], "help", UiAction::Help)),
        _ => table.push(bind(&[F(1)], "help", UiAction::Help)),
    }
    table.push(bind(&[Char('c'), Char('q')], "quit", UiAction::Quit).control().quiet());
    table
}

/// The buttons of This host.
pub fn controls(app: &App) -> Vec<KeyBinding> {
    if app.known.local_host().is_none() {
        let can = app.known.is_blank() || app.known.catalog().is_some();
        return can.then(|| begin('s', "Set up this computer", Flow::SetUp)).into_iter().collect();
    }
    vec![
        begin('g', "Register agent", Flow::Register),
        begin('p', "Add provider", Flow::AddProvider),
        begin('r', "Add runtime", Flow::AddRuntime),
        begin('w', "Add workspace", Flow::AddWorkspace),
        begin('f', "Add forge", Flow::AddForge),
        begin('a', "Apply a team file", Flow::Apply),
        begin('s', "Start the service", Flow::StartService),
        begin('x', "Stop the service", Flow::StopService),
        begin('m', "More: restart, doctor, export…", Flow::More),
    ]
}

fn moves(has_no_field: bool) -> Vec<KeyBinding> {
    let keys = |arrow, letter| if has_no_field { vec![arrow, Char(letter)] } else { vec![arrow] };
    let mut table = vec![
        bind(&keys(Up, 'k'), "up", UiAction::Move(-1)),
        bind(&keys(Down, 'j'), "down", UiAction::Move(1)),
        bind(&[PageUp], "a page up", UiAction::Move(-PAGE)),
        bind(&[PageDown], "a page down", UiAction::Move(PAGE)),
    ];
    if has_no_field {
        table.push(bind(&[Home], "to the top", UiAction::Move(-isize::MAX)));
        table.push(bind(&[End], "to the end", UiAction::Move(isize::MAX)));
    }
    table.into_iter().map(KeyBinding::quiet).collect()
}

fn of_form(form: &Form) -> Vec<KeyBinding> {
    let cancel = bind(&[Esc], "cancel", UiAction::Escape);
    if !form.is_open {
        return vec![cancel];
    }
    let mut table = match form.question.input {
        AnswerKind::Lines => vec![
            bind(&[Char('s')], "save", UiAction::Submit).control(),
            bind(&[Enter], "new line", UiAction::NewLine).quiet(),
        ],
        _ if form.has_choices() => vec![
            bind(&[Enter], "choose", UiAction::Submit),
            bind(&[Up], "up", UiAction::Move(-1)).quiet(),
            bind(&[Down, Tab], "down", UiAction::Move(1)).quiet(),
        ],
        _ => vec![bind(&[Enter], "next", UiAction::Submit)],
    };
    table.push(cancel);
    if !form.question.earlier.is_empty() {
        table.push(bind(&[BackTab], "back", UiAction::Previous));
    }
    table.push(bind(&[PageUp], "read back", UiAction::Scroll(-3)).quiet());
    table.push(bind(&[PageDown], "read on", UiAction::Scroll(3)).quiet());
    table
}

fn of_chat(app: &App) -> Vec<KeyBinding> {
    let asking = app.member().filter(|member| member.summary.approvals > 0);
    let review = |member: &ListedAgent| {
        begin('r', "review", Flow::Agent(member.agent.clone(), AgentVerb::Approve)).control()
    };
    let mut table: Vec<_> = asking.map(review).into_iter().collect();
    table.extend([
        bind(&[Enter], "send", UiAction::Submit),
        bind(&[Esc], "leave", UiAction::Escape),
        bind(&[Char('j')], "new line", UiAction::NewLine).control(),
        bind(&[Tab], "to the list", UiAction::Focus(Pane::List)).quiet(),
    ]);
    table.extend(moves(false));
    table
}

fn of_screen(app: &App) -> Vec<KeyBinding> {
    let screen = app.screen;
    let is_set_up = app.known.catalog().is_some();
    let mut table = Vec::new();
    if screen == Screen::Host {
        let controls = controls(app);
        let chosen = controls.get(app.control).filter(|_| app.pane == Pane::Side);
        table.extend(chosen.map(|control| bind(&[Enter], "choose", control.action.clone())));
        table.extend(controls.into_iter().map(KeyBinding::quiet));
    }
    match app.row() {
        Some(ListRow::Agent(member)) if screen == Screen::Agents => table.extend(of_agent(member)),
        Some(ListRow::Provider(provider)) => table.extend([
            begin('e', "new key", Flow::ReplaceKey(provider.name.clone())),
            begin('d', "remove", Flow::RemoveProvider(provider.name.clone())),
        ]),
        Some(ListRow::Runtime(runtime)) if !runtime.retired => {
            table.push(begin('d', "retire", Flow::RetireRuntime(runtime.name.clone())));
        }
        Some(ListRow::Operation(it))
            if matches!(it.state, OperationState::Pending | OperationState::Unknown) =>
        {
            table.push(begin('r', "retry", Flow::Retry(it.id)));
        }
        Some(ListRow::Plugin(plugin)) if plugin.source.is_some() => {
            table.push(begin('d', "remove", Flow::RemovePlugin(plugin.name.clone())));
        }
        Some(ListRow::Conversation(row)) => {
            table.push(bind(&[Char('l')], "record", UiAction::Show(AgentTab::Log)));
            table.push(bind(&[Char('i')], "details", UiAction::Show(AgentTab::Overview)).quiet());
            table.push(begin('d', "remove", Flow::RemoveConversation(Box::new(row.clone()))));
        }
        _ => {}
    }
    match screen {
        Screen::Agents if app.known.is_signed_in() => {
            table.insert(table.len().min(3), begin('n', "new", Flow::Create));
        }
        Screen::Agents if is_set_up => table.push(begin('i', "sign in", Flow::SignIn)),
        Screen::Plugins if is_set_up => table.push(begin('n', "install", Flow::InstallPlugin)),
        _ => {}
    }
    table.extend([
        match app.pane {
            Pane::List => bind(&[Tab, Enter, BackTab], "details", UiAction::Focus(Pane::Side)),
            Pane::Side => bind(&[Tab, BackTab], "list", UiAction::Focus(Pane::List)),
        },
        bind(&[Char('/')], "filter", UiAction::Filter),
        bind(&[Right], "next screen", UiAction::Go(screen.after(1))),
        bind(&[Left], "previous screen", UiAction::Go(screen.after(Screen::ALL.len() - 1))).quiet(),
        bind(&[Esc], "back, or cancel", UiAction::Escape).quiet(),
        bind(&[Char('q')], "quit", UiAction::Quit),
    ]);
    let go =
        |(digit, to): (char, Screen)| bind(&[Char(digit)], to.title(), UiAction::Go(to)).quiet();
    table.extend(('1'..).zip(Screen::ALL).map(go));
    table.extend(moves(true));
    table
}

fn of_agent(ListedAgent { agent, summary }: &ListedAgent) -> Vec<KeyBinding> {
    let command = |key, what, verb| begin(key, what, Flow::Agent(agent.clone(), verb));
    let hinted = |is_hint, binding| KeyBinding { is_hint, ..binding };
    let is_stopped = summary.state == State::Stopped;
    let mut table = Vec::new();
    if summary.approvals > 0 {
        table.push(command('a', "approval", AgentVerb::Approve));
    }
    table.extend([
        hinted(is_stopped, command('s', "start", AgentVerb::Start)),
        bind(&[Char('c')], "chat", UiAction::Show(AgentTab::Chat)),
        hinted(!is_stopped, command('x', "stop", AgentVerb::Stop)),
        hinted(!is_stopped, command('r', "restart", AgentVerb::Restart)),
        bind(&[Char('l')], "log", UiAction::Show(AgentTab::Log)),
        bind(&[Char('i')], "overview", UiAction::Show(AgentTab::Overview)).quiet(),
        command('e', "edit profile", AgentVerb::EditProfile),
        command('u', "use another runtime", AgentVerb::ChangeRuntime).quiet(),
        command('o', "choose a configuration", AgentVerb::Configure).quiet(),
        command('m', "move to another host", AgentVerb::Move).quiet(),
        command('t', "schedules", AgentVerb::Schedules).quiet(),
        command('N', "rename", AgentVerb::Rename).quiet(),
        command('K', "give it a new key", AgentVerb::RotateKey).quiet(),
        command('d', "remove", AgentVerb::Remove).quiet(),
    ]);
    table
}
