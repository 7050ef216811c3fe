//! The parsers that Beehive wrote itself, each with what must hold for any input.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use beehive::acp::{ANSWER_LIMIT, Connection, Form, Incoming, TurnTranscript, WorkReader};
use beehive::discovery::ProjectFiles;
use beehive::forge::{Paging, RateLimit};
use beehive::gateway::{Fault, Meter, validate_request};
use beehive::model::agent::conversation::ConversationId;
use beehive::model::agent::conversation_report::IdPrefix;
use beehive::model::agent::record;
use beehive::model::agent::selection::Audience;
use beehive::model::authority::assignment::Assignment;
use beehive::model::authority::wire::Reassembler;
use beehive::model::buzz::files::Attachment;
use beehive::model::buzz::memory::Slug;
use beehive::model::buzz::message::{Message, Thread};
use beehive::model::buzz::observer::{ControlFrame, ControlOrder};
use beehive::model::buzz::occasion::Occasion;
use beehive::model::buzz::post::{self, Chain, Draft, Purpose};
use beehive::model::buzz::progress::ProgressNews;
use beehive::model::buzz::prompt::{Prompt, PromptMessage, Role};
use beehive::model::buzz::{listing, markdown, names, workflow};
use beehive::model::catalog::definition::Definition;
use beehive::model::catalog::git_url::GitUrl;
use beehive::model::catalog::header::{Header, HeaderName};
use beehive::model::catalog::network::{Destination, HostRule};
use beehive::model::catalog::package_registry::{PackageIndex, RegistryKind};
use beehive::model::catalog::provider::Dialect;
use beehive::model::catalog::{mcp_json, server_url};
use beehive::model::git::branches::writable;
use beehive::model::git::ci::{CiPaths, FileChange};
use beehive::model::git::protocol::{PushCommands, is_object_id};
use beehive::model::inbox::{Circumstances, Listener, OtherAgent};
use beehive::model::metrics_address::MetricsAddress;
use beehive::model::money::Dollars;
use beehive::model::pull::{self, ItemId};
use beehive::model::redaction::Redactor;
use beehive::model::schedule::{Cron, Zone};
use beehive::model::team::TeamFile;
use beehive::model::text::{fenced, line, plain, tokens};
use beehive::model::{Digest, Error, Key, ModelId, Name, RelayUrl, json};
use beehive::provider::Credential;
use nostr::{Event, EventId, JsonUtil, PublicKey};
use serde_json::Value;
use uuid::Uuid;

pub type Target = fn(&[u8]);

pub const ALL: [(&str, Target); 11] = [
    ("acp", acp),
    ("control", control),
    ("definition", definition),
    ("event", event),
    ("letter", letter),
    ("proxy", proxy),
    ("push", push),
    ("request", request),
    ("stream", stream),
    ("team", team),
    ("text", text),
];

const SOMEONE: Key = Key(PublicKey::from_byte_array([2; 32]));
const KEY: &str = "sk-the-real-key";

/// A harness's output.
fn acp(data: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let output = std::io::Cursor::new(data.to_vec());
        let (mut acp, mut fold) = (
            Connection::new(tokio::io::sink(), output, None, Default::default()),
            TurnTranscript::default(),
        );
        let mut work = WorkReader::default();
        while let Some(incoming) = acp.next().await.unwrap() {
            match incoming {
                Incoming::Update { update, .. } => {
                    fold.add(&update);
                    work.read(&update, str::to_owned);
                    work.work("/work").step.inspect(|step| assert_harmless(step));
                }
                Incoming::Permission { tool_call, request, .. } => {
                    let call = fold.begin_tool(&tool_call);
                    let _ = fold.describe(&call);
                    acp.decide(request, Some(true));
                }
                Incoming::Form { params, .. } => form(&params),
                Incoming::Answer(..) | Incoming::Withdrawn(_) => {}
            }
            assert_harmless(&fold.activity());
        }
        assert!(fold.messages.make_contiguous().concat().len() <= ANSWER_LIMIT);
    });
}

/// A harness's form, whose own message is typed in reply to each question.
fn form(params: &Value) {
    let Some(mut form) = Form::read(params) else { return };
    while let Some(question) = form.question() {
        assert_harmless(&question.post());
        let Some(reply) = question.read(params["message"].as_str().unwrap_or_default()) else {
            return;
        };
        form.fill(reply);
    }
}

/// The start of what an agent's Git pushes, and the changes that Git lists of it.
fn push(data: &[u8]) {
    let mut paths = CiPaths::default();
    // Each link may double the paths. The object's name stands in for its target.
    for change in FileChange::parse_all(&String::from_utf8_lossy(data)).iter().take(4) {
        paths.follow(&change.path, &change.object);
        paths.covers(&change.path);
    }
    let Ok(Some(commands)) = PushCommands::parse(data) else { return };
    assert!(commands.length <= data.len());
    let mut objects = commands.updates.iter().flat_map(|it| it.old.iter().chain(&it.new));
    assert!(objects.all(|object| is_object_id(object)));
    let own = "beehive/bee/0123456789";
    for branch in commands.updates.iter().filter_map(|it| writable(own, None, &it.name).ok()) {
        assert!(!branch.strip_prefix(own).unwrap().contains(['/', '.']), "{branch}");
    }
    let refusals: Vec<_> = commands.updates.iter().map(|it| Some(it.name.clone())).collect();
    assert!(commands.report(&refusals).ends_with(b"0000"));
}

/// What an agent's program sends to its proxy, and what people type for a host.
fn proxy(data: &[u8]) {
    let reads_back = |rule: HostRule| {
        let text = rule.to_string();
        assert!(text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:[]".contains(c)), "{text}");
        assert_eq!(text.parse(), Ok(rule));
    };
    String::from_utf8_lossy(data).parse().into_iter().for_each(reads_back);
    registry_path(data);
    let answer = |destination: Destination, request: hyper::Request<_>| {
        // What is passed on names the host that is judged, and no other.
        let mut hosts = request.headers().get_all("host").iter().map(|it| it.to_str().unwrap());
        let named = [hosts.next().unwrap(), request.uri().authority().unwrap().as_str()];
        for HostRule { host, port } in named.map(|text| text.parse::<HostRule>().unwrap()) {
            assert_eq!(Destination { host, port: port.unwrap_or(80) }, destination);
        }
        assert!(hosts.next().is_none() && !request.headers().contains_key("proxy-authorization"));
        reads_back(destination.into());
        async { axum::response::Response::default() }
    };
    let stream = tokio::io::join(std::io::Cursor::new(data.to_vec()), tokio::io::sink());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(beehive::egress::serve_requests(stream, answer));
}

/// The path that a worker asks a private registry for, with the operator's token.
fn registry_path(data: &[u8]) {
    let index = PackageIndex::new(RegistryKind::Npm, "https://example.org/npm", &[]).unwrap();
    let Ok(url) = index.url.join(&String::from_utf8_lossy(data)) else { return };
    let is_inside = url.origin() == index.url.origin() && url.path().starts_with("/npm/");
    assert!(is_inside || !index.holds(&url), "{url}");
}

/// The plaintext of a control frame.
fn control(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let Some(frame) = ControlFrame::parse(EventId::all_zeros(), 0, &text) else { return };
    assert!(frame.echo.to_string().len() <= 2 * ControlFrame::LIMIT);
    let is_for_all = frame.order == ControlOrder::Cancel(None);
    assert!(!is_for_all || frame.echo["type"] == "cancel_turn");
}

/// A file of settings: a custom harness, another client's MCP servers, or a project's versions.
fn definition(data: &[u8]) {
    let text = &*String::from_utf8_lossy(data);
    accepted(mcp_json::read(text, None, &|name| (name == "SET").then(|| KEY.into())));

    let texts = ProjectFiles::pin_files().into_iter().map(|name| (name.into(), text.into()));
    let project = ProjectFiles { paths: vec![], texts: texts.collect() };
    project.rust_channel();
    project.venv_home();
    assert!(project.tools().keys().all(|name| !name.contains(['/', '.'])));

    match Definition::parse(text) {
        Ok(read) => {
            // What is accepted is stored, and must be readable then.
            serde_json::from_str::<Definition>(&serde_json::to_string(&read).unwrap()).unwrap();
            for value in read.env.values() {
                let pieces = beehive::contract::pieces(value).map(|(piece, _)| piece);
                assert_eq!(pieces.collect::<String>(), *value);
            }
        }
        Err(error) => assert_harmless(&error.message),
    }
}

/// A team file, which may come from anyone's repository.
fn team(data: &[u8]) {
    match TeamFile::parse(&String::from_utf8_lossy(data)) {
        // A contract's options may hold what TOML reads and JSON cannot, such as `nan`.
        Ok((file, _)) if file.harnesses.values().all(|harness| harness.options.is_empty()) => {
            let (again, _) = TeamFile::parse(&file.to_toml().unwrap()).unwrap();
            assert!(again == file);
        }
        Ok(_) => {}
        Err(error) => {
            assert!(error.message.starts_with("line "), "{error}");
            assert_harmless(&error.message);
        }
    }
}

/// What any member can publish.
fn event(data: &[u8]) {
    let Ok(event) = Event::from_json(data) else { return };
    assert!(Assignment::read(&event, SOMEONE).is_none());
    let (number, count) = post::part_of(&event);
    assert!((1..=count).contains(&number), "part {number} of {count}");
    post::settled_by(&event);
    ProgressNews::read(&event);
    listing::shuts_out(&event, SOMEONE);
    let Some(message) = Message::read(&event) else { return };
    post::share_of(&event);
    Chain::of(&message);
    Occasion::of(&message, message.author);
    let asker = workflow::claimed_asker(&message, *message.mentions.first().unwrap_or(&SOMEONE));
    assert!(asker.is_none() || workflow::is_marked(&message));
    for file in Attachment::all_of(&message) {
        let name = file.safe_name();
        assert!(!name.is_empty() && !name.starts_with('.') && !name.contains('/'), "{name}");
    }
    let listener = Listener {
        me: *message.mentions.first().unwrap_or(&SOMEONE),
        owner: SOMEONE,
        name: "bee".parse().unwrap(),
        display_name: Some("Bée".into()),
        audience: Audience::Anyone,
        started: 0,
    };
    for author in [None, Some(OtherAgent { owner: Some(SOMEONE), is_open: false })] {
        listener.is_concerned(&message, Circumstances { author, ..Default::default() });
    }
}

/// Pages from an owner or a host, one a line.
fn letter(data: &[u8]) {
    let mut binder = Reassembler::default();
    for page in String::from_utf8_lossy(data).lines() {
        match binder.add(SOMEONE, true, page) {
            Ok(Some(letter)) => {
                let pages = letter.pages(Uuid::nil(), 1000).unwrap();
                let mut anew = Reassembler::default();
                let read = pages.iter().filter_map(|page| anew.add(SOMEONE, true, page).unwrap());
                assert_eq!(read.count(), 1);
            }
            Ok(None) => {}
            Err(error) => assert_harmless(&error.message),
        }
    }
}

/// A harness's request to the gateway, against what a plain JSON parser makes of it.
fn request(data: &[u8]) {
    let (lenient, respelt) = (json::parse(data).ok(), json::without_needless_escapes(data));
    if let Ok(strict) = serde_json::from_slice::<Value>(data) {
        assert_eq!(serde_json::from_str::<Value>(&respelt).unwrap(), strict);
        assert_eq!(lenient, Some(strict));
    }
    for dialect in Dialect::ALL {
        let Ok(valid) = validate_request(data, dialect, &"m".parse().unwrap()) else { continue };
        let Ok(Value::Object(mut sent)) = serde_json::from_slice(data) else { continue };
        assert!(
            sent.get("model").is_some_and(|it| it == "m") || dialect == Dialect::GeminiGenerate
        );
        if let Some(rewritten) = valid.asking_usage {
            let rewritten: Value = serde_json::from_str(&rewritten).unwrap();
            assert_eq!(rewritten["stream_options"]["include_usage"], true);
            sent.insert("stream_options".into(), rewritten["stream_options"].clone());
            assert_eq!(Value::Object(sent), rewritten);
        }
    }
}

/// A server's answer, streamed or whole.
fn stream(data: &[u8]) {
    forge_headers(data);
    redaction(data);
    for dialect in Dialect::ALL {
        let [mut at_once, mut by_line, mut whole] =
            [(); 3].map(|()| Meter::new(dialect, Credential::key(KEY.into()), 100, true));
        let lines = data.split_inclusive(|byte| *byte == b'\n');
        let shown: Vec<_> = lines.flat_map(|line| by_line.lines(line)).collect();
        assert_eq!((at_once.lines(data), at_once.used()), (shown, by_line.used()));
        at_once.end();
        whole.whole(data.to_vec());
        for meter in [at_once, whole] {
            // The database counts in 63 bits, and adds to what it has.
            assert!(meter.used().tokens().total() < 1 << 48);
            if let Some(Fault::Provider { message, .. }) = meter.fault() {
                assert!(!message.contains(KEY), "{message}");
                assert_harmless(message);
            }
        }
    }
}

/// The headers of a forge's answer, one a line.
fn forge_headers(data: &[u8]) {
    let header = |line: &str| {
        let (name, value) = line.split_once(": ")?;
        Some((name.parse::<hyper::header::HeaderName>().ok()?, value.parse().ok()?))
    };
    let text = String::from_utf8_lossy(data);
    let headers: hyper::HeaderMap = text.lines().take(100).filter_map(header).collect();
    Paging::of(&headers);
    let (mut limit, now) = (RateLimit::default(), 1_000_000);
    limit.note(403, &headers, &text, now);
    assert!(limit.blocked_until.max(limit.no_polls_until) <= now + 3600);
}

/// A text that arrives in pieces loses its secrets as it would if it came whole.
fn redaction(data: &[u8]) {
    let mut redactor = Redactor::default();
    redactor.add("key", KEY);
    let text = String::from_utf8_lossy(data);
    let (mut shown, mut held) = (String::new(), String::new());
    for piece in text.split_inclusive(['-', ' ']) {
        held += piece;
        shown += &redactor.take_safe(&mut held);
    }
    shown += &redactor.redact(&held);
    assert_eq!(shown, redactor.redact(&text));
}

/// What people type and agents write.
fn text(data: &[u8]) {
    let text = &*String::from_utf8_lossy(data);
    typed_values(text);
    names::names_any(text, ["Bée"].into_iter());
    beehive::model::buzz::answer::answer(Some(text), text, text);
    assert!(markdown::closed(text).starts_with(text.trim_end_matches('\n')));
    assert!(record::entry_text(text).chars().count() <= record::TEXT_LIMIT);
    assert!(pull::tools::is_signed(&pull::tools::signed(text, &"bee".parse().unwrap())));
    assert!(line(text, 20).chars().count() <= 20);
    assert_harmless(&line(text, 20));
    let block = fenced(text);
    assert_eq!(block.matches(block.lines().next().unwrap()).count(), 2);

    let (name, notes) = (text.to_owned(), vec![]);
    let asks =
        [PromptMessage { author: SOMEONE, name, role: Role::Member, text: text.into(), notes }];
    let prompt = Prompt {
        memory: &[],
        place: "",
        agent: "a",
        channel: None,
        is_first: false,
        was_interrupted: false,
        above: &[],
        history: &[],
        asks: &asks,
    };
    let lines = prompt.text();
    let lines = lines.split(['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}']);
    assert_eq!(lines.filter(|line| !line.is_empty() && !line.starts_with('>')).count(), 2);

    let thread = Thread { channel: Uuid::nil(), root: EventId::all_zeros() };
    let long = text.repeat(if text.starts_with('*') { 60_000 / text.len() } else { 1 });
    let parts = Draft::new(thread, Purpose::Answer, long.clone()).split(post::PART_LIMIT, 0);
    let share = |Draft { text, added, .. }: &Draft| text[added.0..text.len() - added.1].to_owned();
    assert_eq!(parts.iter().map(share).collect::<String>(), long);
    assert!(
        parts.iter().all(|part| Value::from(&*part.text).to_string().len() <= post::PART_LIMIT + 2)
    );
}

fn typed_values(text: &str) {
    reads_back::<Name>(text);
    reads_back::<Key>(text);
    reads_back::<ModelId>(text);
    reads_back::<RelayUrl>(text);
    reads_back::<MetricsAddress>(text);
    reads_back::<Digest>(text);
    reads_back::<Cron>(text);
    reads_back::<Zone>(text);
    reads_back::<HeaderName>(text);
    reads_back::<ItemId>(text);
    reads_back::<ConversationId>(text);
    accepted(text.parse::<IdPrefix>());
    accepted(text.parse::<Audience>());
    accepted(text.parse::<Header>());
    accepted(Slug::of(None, text));
    accepted(tokens(text));
    if let Some(dollars) = accepted(text.parse::<Dollars>()) {
        assert_eq!(dollars.exact().parse(), Ok(dollars));
    }
    if let Some(url) = accepted(server_url::parse("provider", text)) {
        assert!(url.username().is_empty() && url.password().is_none());
    }
    let parent = "https://example.org/team/parent.git".parse().ok();
    let urls = [GitUrl::of_submodule(parent.as_ref(), text), GitUrl::of_remote(text)];
    for url in urls.into_iter().flatten() {
        // What is accepted is stored, and must be readable then.
        url.to_string().parse::<GitUrl>().unwrap();
    }
}

fn reads_back<T: FromStr<Err = Error> + Display + Debug + PartialEq>(text: &str) {
    if let Some(value) = accepted(text.parse::<T>()) {
        assert_harmless(&value.to_string());
        assert_eq!(value.to_string().parse(), Ok(value));
    }
}

/// Checks the words of a refusal.
fn accepted<T>(read: Result<T, Error>) -> Option<T> {
    read.inspect_err(|error| assert_harmless(&error.message)).ok()
}

#[track_caller]
fn assert_harmless(text: &str) {
    assert_eq!(plain(text), text);
}
