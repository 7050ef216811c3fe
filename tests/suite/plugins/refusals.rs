//! Bad files, and a kill, leave the installed set as it was.

use std::fs::File;

use beehive::contract::{SIZE_LIMIT, plugin_file};
use beehive::model::Digest;

use super::installed;
use crate::assert_has;
use crate::contracts::forge::{Forge, RETURN_TOO_MUCH};
use crate::support::{Computer, PATIENCE};

fn with_version(mut component: Vec<u8>, version: &[u8; 6]) -> Vec<u8> {
    while let Some(at) = component.windows(6).position(|bytes| bytes == b"@1.0.0") {
        component[at..at + 6].copy_from_slice(version);
    }
    component
}

#[tokio::test]
async fn a_bad_file_is_refused_and_changes_nothing() {
    let computer = Computer::new().await;
    let good = Forge::default();
    computer.install(&good.component(), &[]).await.ok();
    let before = installed(&computer);
    let text = |text| wat::parse_str(text).unwrap();
    let cases: [(Vec<u8>, &[&str]); 14] = [
        (Vec::new(), &["not WebAssembly"]),
        (b"<html>Not found</html>".into(), &["not WebAssembly"]),
        (b"(component)".into(), &["not WebAssembly"]),
        (b"\x7fELF\x02\x01\x01".into(), &["not WebAssembly"]),
        (good.core_module(), &["a core WebAssembly module", "beehive plugin build"]),
        (good.component()[..900].into(), &["cut short or damaged"]),
        (text("(component)"), &["does not export `beehive:contract/contract@1.0.0`"]),
        (
            text(r#"(component (import "open-file" (func)))"#),
            &["an import that Beehive does not offer", "open-file"],
        ),
        (with_version(good.component(), b"@2.0.0"), &["contract@2.0.0", "contract@1.0.0"]),
        (
            Forge { fault: ("describe", RETURN_TOO_MUCH), ..good }.component(),
            &["returned over 8 MiB"],
        ),
        (
            Forge { fault: ("describe", "(loop (br 0))"), ..good }.component(),
            &["`describe`", "ran too long"],
        ),
        (Forge { label: "Safe\u{1b}[2J", ..good }.component(), &["`label` has a terminal escape"]),
        (Forge { id: "../up", ..good }.component(), &["not a harness id"]),
        (Forge { variables: &["LD_PRELOAD"], ..good }.component(), &["can never be granted"]),
    ];
    for (bytes, words) in cases {
        let refusal = computer.install(&bytes, &[]).await.fails();
        words.iter().for_each(|word| assert_has!(refusal, word));
        assert!(!refusal.contains('\u{1b}'));
        assert_eq!(installed(&computer), before);
    }

    let upgrade = Forge { label: "Second", ..good }.component();
    let wrong = Digest::of("other");
    assert_has!(
        computer.install(&upgrade, &["--sha256", wrong.as_str()]).await.fails(),
        Digest::of(&upgrade),
        wrong
    );
    File::create(computer.path("huge.wasm")).unwrap().set_len(100 * SIZE_LIMIT as u64).unwrap();
    assert_has!(computer.fails(&["plugin", "install", "huge.wasm", "--yes"]).await, "over 64 MiB");
    nix::unistd::mkfifo(&computer.path("pipe.wasm"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_has!(computer.fails(&["plugin", "install", "pipe.wasm", "--yes"]).await, "not a file");
    assert_eq!(installed(&computer), before);
}

#[tokio::test]
async fn a_kill_between_the_file_and_its_record_leaves_the_old_plugin() {
    let computer = Computer::new().await;
    computer.install(&Forge::default().component(), &[]).await.ok();
    let (before, _) = installed(&computer);
    let upgrade = Forge { label: "Second", ..Forge::default() }.component();
    let file = computer.write("upgrade.wasm", &upgrade);

    // Holding the database's write lock stops the install just before its commit.
    let database = rusqlite::Connection::open(computer.layout().database()).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut install = computer.command(&["plugin", "install", &file, "--yes"]).spawn().unwrap();
    let staged = async {
        while !plugin_file(&computer.layout(), &Digest::of(&upgrade)).exists() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, staged).await.unwrap();
    install.kill().await.unwrap();
    drop(database);

    assert_eq!(installed(&computer).0, before);
    assert_has!(computer.ok(&["plugin", "inspect", "forged"]).await, "ready", before[0].digest);
    computer.install(&Forge { label: "Third", ..Forge::default() }.component(), &[]).await.ok();
    assert_eq!(installed(&computer).1.len(), 1);
}
