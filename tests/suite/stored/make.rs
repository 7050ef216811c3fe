//! Uses a host and an owner's computer until they hold a record of each kind.

use std::path::Path;

use beehive::model::buzz::message::Message;
use beehive::model::buzz::post::{Draft, Purpose};
use beehive::model::buzz::progress::{self, OpenProgress};
use beehive::model::catalog::plugin::Plugin;
use beehive::model::inbox::{InboxChange, Mention, Post, Stage};
use beehive::model::pull::record::PullRecord;
use beehive::model::slot::SlotEffect;
use beehive::model::{Key, Settings};
use beehive::provider::loopback::{Answer, Loopback};
use nostr::Keys;
use serde_json::json;

use super::{
    KEY, LATEST, PASSPHRASE, PROVIDER, RELAY, REPOSITORY, STORED_HARNESS, WORKSPACE, fake_harness,
    files, give_harness, replace_executable, words,
};
use crate::contracts::forge::Forge;
use crate::support::{Computer, git, repository};

pub async fn fixture(provider: &Loopback, forge: &Computer) {
    git::repository(&forge.path("app"));
    git::sh(&forge.path(""), "git clone -q --bare app; git -C app.git update-server-info");
    let host = super::host();
    let desk = super::desk();
    host.init(&["--name", "north"]).await;
    let settings = Settings { relay: RELAY.parse().unwrap(), ..host.store().settings().unwrap() };
    host.store().save_settings(&settings).unwrap();
    catalog(&host).await;
    let scout = agents(&host).await;
    desk.login(&host.client().computer().owner_keys().await.unwrap(), RELAY).await;
    desk.ok(&["agent", "describe", "scout", "--about", "Finds things"]).await;
    checkout(&host).await;
    let last = conversations(&host, scout, provider).await;
    let secret = host.json(&words("export-key --agent scout")).await;
    host.ok(&["service", "stop"]).await;
    leave_unsent(&host, &Keys::parse(secret["nsec"].as_str().unwrap()).unwrap(), &last);
    replace_executable(&host, &fake_harness(), STORED_HARNESS);
    let database = rusqlite::Connection::open(host.layout().database()).unwrap();
    database.execute("DELETE FROM facts WHERE instr(body, ?)", [fake_harness()]).unwrap();
    drop(database);

    let _ = std::fs::remove_dir_all(super::fixture(LATEST, ""));
    save(&host, &super::fixture(LATEST, "host"));
    save(&desk, &super::fixture(LATEST, "desk"));
    let backup = super::fixture(LATEST, "host.backup");
    host.run(&["backup", backup.to_str().unwrap()], PASSPHRASE).await.ok();
}

async fn catalog(host: &Computer) {
    let definition = json!({
        "id": "scripted", "label": "Scripted", "contract": "acp", "profile": "system-prompt",
        "executable": STORED_HARNESS, "dialects": ["openai-chat"],
        "env": {
            "FAKE_URL": "{{gateway_url}}", "FAKE_TOKEN": "{{gateway_token}}",
            "FAKE_REPORT": "{{model}}", "FAKE_REQUEST": "{{model}}", "FAKE_SECRET": KEY,
        },
    });
    host.write("definition.json", definition.to_string());
    host.write("forged.wasm", Forge::default().component());
    for line in [
        &format!("provider add local --kind openai-compatible --url {PROVIDER}"),
        &format!("provider add work --kind openai --url {PROVIDER} --dialect openai-responses"),
        &format!("provider add lake --kind databricks --url {PROVIDER} --client-id robot"),
        "harness add definition.json",
        "plugin install forged.wasm --yes",
        "runtime add plain --harness scripted --provider local --model the-model",
        "runtime add deep --harness codex --provider work --model gpt-5.5 --effort high",
        "runtime add old --harness claude --model claude-sonnet-5-5",
        "runtime retire old",
        &format!("workspace add project {WORKSPACE} --read /usr/share"),
        "tool add notes --env NOTES_TOKEN -- /bin/cat -u",
        "driver add --acp /bin/true --cli /bin/false",
        "limit set workers 3",
        "forge add hub --kind github --only acme",
        &format!("workspace add repository {REPOSITORY}"),
        "network set public --workspace project",
        "network allow registry.example",
        "network allow localhost:9719 --workspace project",
    ] {
        host.run(&words(line), KEY).await.ok();
    }
    let from_elsewhere = |plugin: &mut Plugin| {
        plugin.source = "https://plugins.example/forged.wasm".into();
        Ok(())
    };
    host.store().update(&"forged".parse().unwrap(), from_elsewhere).unwrap();
}

/// `scout` runs, with another configuration selected for its next run. `spare` failed to start.
async fn agents(host: &Computer) -> Key {
    host.ok(&["service", "start"]).await;
    for text in ["Be brief.", "Be brief and kind."] {
        host.ok(&["profile", "publish", "manners", &host.write("profile.md", text)]).await;
    }
    let add = "agent add scout --runtime plain --workspace project --use-profile manners@2 --permissions allow --daily-tokens 200M --daily-dollars 0 --monthly-dollars 0";
    let scout = host.json(&words(add)).await["key"].as_str().unwrap().parse().unwrap();
    give_harness(host);
    let spare = Keys::generate();
    host.run(&["agent", "register"], &spare.secret_key().to_secret_hex()).await.ok();
    let spare = Key::of(&spare);
    for line in [
        "channel create general",
        "channel create hidden --private",
        "channel add general scout",
        "channel add hidden scout --workspace repository",
        "agent start scout",
        "schedule add digest --agent scout --channel general --cron @yearly --tz Europe/Oslo Report",
        "schedule pause digest",
        "config create scout careful",
        "agent save scout --permissions deny --daily-tokens 5k --reach all --tools notes",
        &format!("agent save scout --respond-to {spare}"),
        &format!("agent add spare --runtime deep --key {spare} --respond-to anyone"),
    ] {
        host.ok(&words(line)).await;
    }
    host.fails(&words("agent start spare")).await;
    scout
}

/// A checkout with a commit and an uncommitted file. It is packed, since a repository cannot hold
/// a `.git` folder. Its turn is refused a host, which the network's log keeps.
async fn checkout(host: &Computer) {
    let work = "sh echo kept > kept && git add kept && git commit -qm Keep && echo loose > loose";
    // It counts towards the limit, and is left out of the pack.
    let built = "sh mkdir -p node_modules .git/info && echo node_modules > .git/info/exclude && seq 300000 > node_modules/big";
    let text = format!("{work}; {built}; sh git ls-remote http://unlisted.invalid/; say done");
    host.ok(&[
        "ask",
        "scout",
        &text,
        "--channel",
        "hidden",
        "--attach",
        &host.write("notes.txt", "honey"),
    ])
    .await;
    // A conversation that has a worker is not packed.
    host.ok(&words("service stop")).await;
    // The fixture's server takes no push.
    let conversation = host.store().conversations(None).unwrap().remove(0);
    let pushed = serde_json::from_value(json!({
        "conversation": conversation.id, "branch": conversation.branch, "tip": "1".repeat(40),
        "target": "main", "base": "2".repeat(40), "at": conversation.used,
        "changes": { "commits": 1, "files": 1, "added": 1, "removed": 0 },
    }));
    host.store().set_pushed_branches(conversation.id, &[pushed.unwrap()]).unwrap();
    let branch = conversation.branch.as_deref().unwrap();
    let record = PullRecord::new(conversation.id, branch, conversation.agent);
    host.store().put_pull_record(&PullRecord { reported: Some("1".repeat(40)), ..record }).unwrap();
    host.ok(&words("limit set checkouts 1")).await;
    host.ok(&words("service start")).await;
    host.until_logged("scout", "packed the conversation", 1).await;
}

/// Returns the second of two mentions that still wait.
async fn conversations(host: &Computer, scout: Key, provider: &Loopback) -> Message {
    let owner = host.owner().await;
    let channels = host.client().channels().await.unwrap();
    let general = channels.iter().find(|one| one.channel.name == "general").unwrap().channel.id;
    owner.post(general, "!rotate", &[scout]).await;
    host.stranger().post(general, "say a secret", &[scout]).await;
    owner.post(general, "say NO_REPLY", &[scout]).await;
    for text in ["model", "session"] {
        owner.answer(&owner.post(general, text, &[scout]).await).await;
    }
    host.until("scout", |detail| detail.summary.waiting == 0).await;
    provider.once(Answer::Fail { status: 429, retry_after: Some(3600) });
    let mut last = None;
    for text in ["model; say at last", "say too late"] {
        let mention = last.insert(owner.post(general, text, &[scout]).await);
        owner.notice(mention.thread(), "hold").await;
    }
    last.unwrap()
}

/// A reply, a progress message, a notice and a receipt, as a crash leaves them: stored, and not yet on the relay.
fn leave_unsent(host: &Computer, keys: &Keys, mention: &Message) {
    let store = host.store();
    let agent = Key::of(keys);
    let draft = Draft::new(mention.thread(), Purpose::Answer, "Signed before the stop.");
    let draft = Draft { settles: vec![mention.id], ..draft };
    let event = draft.builder().sign_with_keys(keys).unwrap();
    let waiting = store.inbox(agent).unwrap().unwrap().mentions.pop().unwrap();
    let changes = [
        InboxChange::Mention(Mention { stage: Stage::Posting, ..waiting }),
        InboxChange::Post(Post { number: 100, draft, event }),
    ];
    store.commit_inbox(agent, &changes).unwrap();
    let id = progress::post(mention.thread(), false, "Working").sign_with_keys(keys).unwrap().id;
    let open = OpenProgress {
        thread: mention.thread(),
        id,
        is_in_forum: false,
        last_words: progress::ABANDONED.into(),
    };
    store.put_progress(agent, &open).unwrap();
    store.add_owner_notice("disk", "The disk is short.").unwrap();
    let receipt = store.intents(1).unwrap().remove(0).receipt.unwrap();
    let owner = store.settings().unwrap().owner;
    store.commit_step(None, &[SlotEffect::Receipt(receipt, None)], |_| Some(owner)).unwrap();
}

/// Without what means nothing on another computer.
fn save(computer: &Computer, to: &Path) {
    let layout = computer.layout();
    for database in [layout.database(), layout.relay_database()].iter().filter(|it| it.exists()) {
        let database = rusqlite::Connection::open(database).unwrap();
        database.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    }
    let passing = [layout.cache(), layout.run(), layout.temporary(), layout.service_log()];
    let local = [layout.root().parent().unwrap(), repository()].map(|path| path.to_str().unwrap());
    // Git keeps no empty folder, and a mirror needs its own.
    if layout.mirrors().exists() {
        git::sh(&layout.mirrors(), "find . -type d -empty -exec touch {}/.keep ';'");
    }
    for file in files(layout.root()) {
        let from = layout.root().join(&file);
        let is_lock =
            ["db-wal", "db-shm", "lock"].iter().any(|it| file.extension() == Some(it.as_ref()));
        if !is_lock && !passing.iter().any(|path| from.starts_with(path)) {
            let bytes = std::fs::read(from).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            assert!(!local.iter().any(|path| text.contains(path)), "{file:?} has a local path");
            beehive::store::files::write_private(&to.join(file), &bytes).unwrap();
        }
    }
}
