//! Of a harness's own sign-in, only the files that its contract names are shared.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use beehive::store::files::write_private;

use crate::contracts::forge::{Addition, Forge, MODEL};
use crate::support::{BEEHIVE, Computer, soon};

const KEY: &str = ".forged/key.json";

#[tokio::test]
async fn a_renewed_token_reaches_every_conversation_and_nothing_else_of_the_old_home_does() {
    let mut computer = Computer::new().await;
    fs::create_dir(computer.path("bin")).unwrap();
    let fake = Path::new(BEEHIVE).with_file_name("examples/fake-harness");
    symlink(fake, computer.path("bin/forged")).unwrap();
    computer.env.push(("BEEHIVE_SEARCH_PATH", computer.path("bin").into()));
    let additions = [Addition::SignIn(&[KEY])];
    let forge = Forge { takes_provider: false, additions: &additions, ..Forge::default() };
    computer
        .ok(&["plugin", "install", &computer.write("f.wasm", forge.component()), "--yes"])
        .await;
    computer.ok(&["runtime", "add", "r", "--harness", "forged", "--model", MODEL]).await;
    let added =
        computer.json(&["agent", "add", "a", "--runtime", "r", "--respond-to", "anyone"]).await;
    let layout = computer.layout();
    // As `agent login` leaves it, and as format 1 did.
    let agent_home = layout.home(added["key"].as_str().unwrap().parse().unwrap());
    write_private(&agent_home.join(KEY), b"first").unwrap();
    write_private(&agent_home.join(".forged/history"), b"a direct message").unwrap();
    computer.ok(&["agent", "start", "a"]).await;
    assert!(!computer.ok(&["agent", "show", "a"]).await.contains("only its owner"));

    let newest_home =
        || layout.conversation_home(computer.store().conversations(None).unwrap()[0].id);
    computer.ask("a", &format!("sh cat {KEY} > seen && ls .forged >> seen")).await;
    let one = newest_home();
    assert_eq!(fs::read_to_string(one.join("seen")).unwrap(), "firstkey.json\n");
    let has =
        |home: &Path, text: &str| fs::read_to_string(home.join(KEY)).is_ok_and(|it| it == text);
    computer.ask("a", &format!("sh printf in-place > {KEY}")).await;
    assert!(has(&one, "in-place") && has(&agent_home, "in-place"));

    computer.ask("a", &format!("sh printf renamed > new && mv new {KEY}")).await;
    let renamer = newest_home();
    let until_it_has = async |home: &Path, text: &str| {
        soon(text, async {
            while !has(home, text) {
                computer.ok(&["service", "status"]).await;
            }
        })
        .await
    };
    until_it_has(&one, "renamed").await;
    let file = |home: &Path| home.join(KEY).metadata().unwrap().ino();
    assert!(file(&one) == file(&agent_home) && file(&one) == file(&renamer));

    // A file's time is the harness's to choose, so it must not keep a new sign-in out.
    computer.ask("a", &format!("sh touch -t 209901010000 {KEY}")).await;
    write_private(&agent_home.join(KEY), b"signed in again").unwrap();
    until_it_has(&one, "signed in again").await;

    let outside = computer.write("outside", "the operator's");
    computer.ask("a", &format!("sh ln -sf {outside} {KEY}")).await;
    computer.ok(&["agent", "stop", "a"]).await;
    assert!(has(&agent_home, "signed in again") && !one.join(KEY).exists());
    assert_eq!(agent_home.join(KEY).symlink_metadata().unwrap().nlink(), 1);

    // A crash leaves the links. A worker of another runtime must not find them.
    computer.ok(&["agent", "start", "a"]).await;
    computer.ask("a", "hello").await;
    let latest = computer.store().conversations(None).unwrap().remove(0);
    computer.kill_service().await;
    assert!(has(&layout.conversation_home(latest.id), "signed in again"));
    let _provider = computer.add_fake_runtime().await;
    computer.ok(&["agent", "save", "a", "--runtime", "fake"]).await;
    computer.ok(&["agent", "restart", "a"]).await;
    let owner = computer.owner().await;
    let look =
        owner.reply(latest.thread.unwrap(), &format!("sh cat $HOME/{KEY}"), &[latest.agent]).await;
    assert!(owner.answer(&look).await.text.contains("No such file"));
}
