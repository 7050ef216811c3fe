//! Opens copies of the fixture, and expects what `make` put there.

use std::path::Path;

use beehive::client::Operator;
use beehive::model::buzz::message::Message;
use beehive::model::catalog::tool_server::ToolServer;
use beehive::model::{Digest, Key};
use beehive::provider::loopback::{Loopback, REPLY};
use beehive::relay::embedded::Server;
use beehive::store::files::write_private;
use beehive::vault::SecretId;
use rusqlite::Connection;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{KEY, REMAKE, REPOSITORY, WORKSPACE, files, fixture, give_harness, words};
use crate::assert_has;
use crate::support::Computer;

pub async fn state_folders(format: u32, provider: &Loopback) {
    let host = copy(format, "host", super::host());
    let desk = copy(format, "desk", super::desk());
    every_table_has_a_row(&host);
    catalog(format, &host).await;
    secrets(format, &host).await;
    let usage = json!([["scout", "the-model", 10, 4, 3]]);
    assert_eq!(listed(&host, "usage", "name model input cached output").await, usage);
    assert_eq!(host.store().outbox_after(0).unwrap().len(), 1);
    for intent in host.store().intents(100).unwrap() {
        assert_eq!(host.store().receipt(intent.command.id).unwrap(), intent.receipt);
    }

    give_harness(&host);
    let earlier = provider.requests().len();
    host.ok(&["service", "start"]).await;
    let scout = host.until("scout", |detail| detail.summary.waiting == 0).await.summary.key;
    threads(format, &host, scout).await;
    assert_eq!(provider.requests().len(), earlier + 1);
    agents(&desk).await;
    let verbs = listed(&host, "operation list", "verb state").await;
    assert_eq!(verbs[0], json!(["add", "done"]));
    assert_eq!(verbs.as_array().unwrap().last().unwrap(), &json!(["start", "failed"]));
    let described = json!([["describe", "scout", "north", "done"]]);
    assert_eq!(listed(&desk, "operation list", "verb agent host state").await, described);
    assert_has!(desk.ask("scout", "profile").await, "Be brief and kind.");
    match format {
        1 => earlier_home(&host, &desk, scout).await,
        _ => {
            checkout(&host, &desk, scout).await;
            assert_has!(desk.ok(&words("schedule list")).await, "digest", "Europe/Oslo", "paused");
        }
    }
    schemas_are_those_of_a_new_host(&host).await;
}

pub async fn backup(format: u32, file: &std::path::Path, passphrase: &str) {
    let host = super::host();
    host.run(&["restore", file.to_str().unwrap()], passphrase).await.ok();
    catalog(format, &host).await;
    secrets(format, &host).await;
    give_harness(&host);
    host.ok(&words("config select scout default")).await;
    host.ok(&words("agent start scout")).await;
    assert_eq!(host.ask("scout", "model").await, REPLY);
    assert_eq!(host.ok(&words("profile show manners@1")).await, "Be brief.\n");
    host.ok(&words("service stop")).await;
}

/// Its records are made young again, or the first start would prune them.
fn copy(format: u32, name: &str, to: Computer) -> Computer {
    for file in files(&fixture(format, name)) {
        let bytes = std::fs::read(fixture(format, name).join(&file)).unwrap();
        write_private(&to.layout().root().join(file), &bytes).unwrap();
    }
    let database = Connection::open(to.layout().database()).unwrap();
    for table in ["operations", "outbox", "intents", "heard", "said", "threads"] {
        database.execute(&format!("UPDATE {table} SET at = unixepoch()"), []).unwrap();
    }
    database.execute("UPDATE usage SET day = unixepoch() / 86400", []).unwrap();
    if format > 1 {
        let young = "UPDATE network_log SET at = unixepoch();
                     UPDATE conversations SET used = unixepoch(), body = json_set(body, '$.used', unixepoch())";
        database.execute_batch(young).unwrap();
    }
    to
}

/// These fields of each item that a command lists.
async fn listed(computer: &Computer, command: &str, fields: &str) -> Value {
    let pick =
        |item: &Value| Value::from_iter(words(fields).iter().map(|field| item[field].clone()));
    computer.json(&words(command)).await.as_array().unwrap().iter().map(pick).collect()
}

async fn catalog(format: u32, host: &Computer) {
    let mut lake = vec!["anthropic-messages", "openai-responses", "openai-chat"];
    if format > 1 {
        lake.insert(2, "gemini-generate");
    }
    let providers = json!([
        ["lake", "databricks", lake],
        ["local", "openai-compatible", ["openai-chat"]],
        ["work", "openai", ["openai-responses"]],
    ]);
    assert_eq!(listed(host, "provider list", "name kind dialects").await, providers);
    let runtimes = json!([
        ["deep", "codex", "work", "gpt-5.5", "high", false],
        ["old", "claude", null, "claude-sonnet-5-5", null, true],
        ["plain", "scripted", "local", "the-model", null, false],
    ]);
    let fields = "name harness provider model effort retired";
    assert_eq!(listed(host, "runtime list", fields).await, runtimes);
    let mut workspaces = vec![json!(["project", "shared", WORKSPACE, null, ["/usr/share"]])];
    if format > 1 {
        workspaces.push(json!(["repository", "checkout", null, REPOSITORY, []]));
        let network = host.ok(&words("network list --workspace project")).await;
        assert_has!(network, "public", "registry.example", "localhost:9719");
        assert_has!(host.ok(&words("network log")).await, "unlisted.invalid");
    }
    let fields = "name kind path url readable";
    assert_eq!(listed(host, "workspace list", fields).await, json!(workspaces));
    let tools = json!([["notes", ["-u"], ["NOTES_TOKEN"]]]);
    assert_eq!(listed(host, "tool list", "name args variables").await, tools);
    assert_has!(host.ok(&words("driver list")).await, "buzz-acp", "/bin/true", "/bin/false");
    assert_eq!(listed(host, "limit list", "name value").await[0], json!(["workers", 3]));
    assert_has!(host.ok(&words("harness inspect scripted")).await, "Scripted", "available");
    assert_has!(
        host.ok(&words("plugin inspect forged")).await,
        "plugins.example",
        "ready",
        "TOKEN"
    );
}

async fn secrets(format: u32, host: &Computer) {
    let operator = Operator::open(host.layout()).unwrap();
    let store = host.store();
    let vault = host.vault();
    // The owner, the host, two agents, three providers and a tool; then a harness's values and a forge's token too.
    assert_eq!(vault.export().await.unwrap().len(), if format == 1 { 8 } else { 10 });
    for slot in store.slots().unwrap() {
        assert_eq!(Key::of(&vault.keys(slot.agent).await.unwrap()), slot.agent);
    }
    assert_eq!(operator.check_provider(&"work".parse().unwrap()).await, Ok(None));
    // Its workspace is no real one, so the credential is read and gets no verdict.
    assert!(operator.check_provider(&"lake".parse().unwrap()).await.unwrap().is_some());
    let tool: ToolServer = store.require(&"notes".parse().unwrap()).unwrap();
    assert_eq!(vault.read(SecretId::Tool(tool.credential)).await.unwrap().expose_secret(), KEY);
}

/// What waited is answered once, and nothing else is answered again.
async fn threads(format: u32, host: &Computer, scout: Key) {
    let heard = listed(host, "agent why scout", "excerpt outcome").await;
    assert_has!(
        heard,
        r#"["!rotate",{"obeyed":"#,
        r#"["say a secret",{"ignored":"#,
        json!(["say NO_REPLY", { "posted": "silence" }]),
        json!(["model", { "posted": "answer" }]),
    );
    assert_eq!(heard.as_array().unwrap().len(), if format == 1 { 7 } else { 8 });

    let channels = listed(host, "channel list", "name private agents").await;
    let in_hidden = if format == 1 { vec![] } else { vec!["scout"] };
    assert_eq!(channels, json!([["general", false, ["scout"]], ["hidden", true, in_hidden]]));
    let owner = host.owner().await;
    let channels = host.client().channels().await.unwrap();
    let general = channels[0].channel.id;
    let asked = async |text: &str| owner.message(general, |message| message.text == text).await;
    let first = asked("session").await;
    let waiting = asked("model; say at last").await;
    assert_eq!(owner.answer(&waiting).await.text, "at last");
    assert_eq!(owner.answer(&asked("say too late").await).await.text, "Signed before the stop.");
    let is_answer = |post: &&Message| post.tag_values("beehive").eq(["answer"]);
    assert_eq!(owner.written_by(scout, general).await.iter().filter(is_answer).count(), 4);

    // A session of format 1 lies in the agent's one home, so its thread goes on from its history.
    let session = owner.answer(&first).await;
    let again = owner.reply(first.thread(), "session", &[scout]).await;
    assert_eq!(owner.answer(&again).await.text == session.text, format > 1);
    let history = owner.reply(asked("model").await.thread(), "prompt", &[scout]).await;
    assert_eq!(owner.answer(&history).await.text.contains(REPLY), format == 1);
    let is_notice =
        |post: &Message| post.tag_values("beehive").eq(["info"]) && post.thread() == first.thread();
    assert!(!owner.written_by(scout, general).await.iter().any(is_notice));
}

/// What format 1 kept for the whole agent is still there, and can be found.
async fn earlier_home(host: &Computer, desk: &Computer, scout: Key) {
    let home = host.layout().home(scout);
    assert!(home.join("prompted").exists());
    let own = host.layout().workspaces().join(format!("scout-{}", &scout.hex()[..8]));
    write_private(&own.join("notes"), b"").unwrap();
    let found = json!([
        { "kind": "earlier-home", "agent": "scout", "host": "north", "path": home },
        { "kind": "earlier-workspace", "agent": "scout", "host": "north", "path": own },
    ]);
    assert_eq!(desk.json(&words("conversation list")).await["other_folders"], found);
    assert_has!(host.ok(&words("conversation list --agent scout")).await, own.display());
    assert_eq!(
        host.json(&words("conversation list --agent spare")).await["other_folders"],
        json!([])
    );
}

/// The packed checkout comes back whole, in another state folder and with its server gone.
async fn checkout(host: &Computer, desk: &Computer, scout: Key) {
    let records = host.store().conversations(Some(scout)).unwrap();
    let record = records.iter().find(|record| record.branch.is_some()).unwrap();
    let id = record.id.to_string();
    let shown = desk.ok(&["conversation", "show", &id]).await;
    assert_has!(shown, "#hidden", "packed", REPOSITORY, "1 commit, 1 changed file");
    assert_has!(desk.ok(&["conversation", "diff", &id]).await, "+kept", "+loose");
    assert_has!(desk.ok(&words("agent show scout")).await, "in #hidden it works in `repository`");
    let owner = host.owner().await;
    let text = "sh git log --format=%s && cat README loose && printenv FAKE_SECRET";
    let mention = owner.reply(record.thread.unwrap(), text, &[scout]).await;
    assert_has!(owner.answer(&mention).await.text, format!("Keep\nfirst\nhello\nloose\n{KEY}"));
}

/// As the owner's other computer sees them, with its encrypted key.
async fn agents(desk: &Computer) {
    let states = json!([["scout", "north", "running"], ["spare", "north", "stopped"]]);
    assert_eq!(listed(desk, "agent list", "name host state").await, states);
    let scout = desk.json(&words("agent show scout")).await;
    let spare = desk.json(&words("agent show spare")).await;
    let running = json!({
        "runtime": "plain", "workspace": "project", "profile": Digest::of("Be brief and kind."),
        "permissions": "allow", "daily_tokens": 200_000_000, "audience": "owner", "reach": "turn",
        "tools": [], "driver": "built-in",
    });
    let next = json!({
        "runtime": "plain", "workspace": "project", "profile": running["profile"],
        "permissions": "deny", "daily_tokens": 5000, "audience": { "listed": [spare["key"]] },
        "reach": "all", "tools": ["notes"], "driver": "built-in",
    });
    assert_eq!(scout["running"]["selection"], running);
    let configurations =
        json!({ "selected": "careful", "configurations": { "careful": next, "default": running } });
    assert_eq!(desk.json(&words("config list scout")).await, configurations);
    assert_eq!(scout["card"]["about"], "Finds things");
    assert_eq!(spare["next"]["audience"], "anyone");
    assert_has!(desk.ok(&words("agent logs spare")).await, "a command failed");
    let revisions = json!([[1, "Be brief."], [2, "Be brief and kind."]]);
    assert_eq!(listed(desk, "profile history manners", "number text").await, revisions);
}

fn every_table_has_a_row(host: &Computer) {
    for database in [host.layout().database(), host.layout().relay_database()] {
        let tables = column(&database, "SELECT name FROM sqlite_schema WHERE type = 'table'");
        // Only `beehive relay --members-only` admits anyone.
        for table in tables.iter().filter(|table| *table != "admitted") {
            let rows = column(&database, &format!("SELECT '' FROM {table}"));
            assert!(!rows.is_empty(), "the fixture has nothing in `{table}`");
        }
    }
}

async fn schemas_are_those_of_a_new_host(old: &Computer) {
    let new = Computer::new().await;
    let old = old.layout();
    let new = new.layout();
    Server::start(([127, 0, 0, 1], 0).into(), &new.relay_database()).await.unwrap().stop().await;
    let schema = |database: &Path| {
        column(database, "SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY name")
    };
    let advice = format!("add a migration, or if the format is not released yet, run `{REMAKE}`");
    assert_eq!(schema(&old.database()), schema(&new.database()), "{advice}");
    assert_eq!(schema(&old.relay_database()), schema(&new.relay_database()), "{advice}");
}

fn column(database: &Path, sql: &str) -> Vec<String> {
    let database = Connection::open(database).unwrap();
    let mut statement = database.prepare(sql).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}
