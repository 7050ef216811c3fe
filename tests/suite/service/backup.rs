use std::os::unix::fs::PermissionsExt;

use super::{Hive, host};
use crate::assert_has;
use crate::support::{Computer, repository};

const PASSPHRASE: &str = "côrrect horse battery";
/// The same to the eye, with the accent as a character of its own.
const DECOMPOSED: &str = "co\u{302}rrect horse battery";

#[tokio::test]
async fn a_restored_host_has_the_same_identities_and_every_agent_stopped() {
    let hive = Hive::new().await;
    let new = Computer::blank();
    hive.start("bee").await;
    let owner = hive.owner().await;
    let channel = owner.channel(&[]).await;
    owner.post(channel, "kept", &[]).await;
    let before = hive.show("bee").await;
    let file = hive.path("hive.backup").display().to_string();
    assert_has!(hive.run(&["backup", "hive.backup"], PASSPHRASE).await.ok(), &file, "bee");
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let backup = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
    for secret in hive.layout().secrets().read_dir().unwrap() {
        let secret = std::fs::read_to_string(secret.unwrap().path()).unwrap();
        assert!(!backup.contains(&secret) && !backup.contains("practice"));
    }

    // As a Windows editor would save it, from another keyboard.
    assert_has!(
        new.run(&["restore", &file], &format!("\u{feff}{DECOMPOSED}\r\n")).await.ok(),
        "bee",
        "stopped"
    );
    // The relay's port is taken, but by then a host has ended what its last life left.
    let keepers = host::keepers(&hive).await;
    new.fails(&["service", "start"]).await;
    assert!(!keepers.is_empty() && host::keepers(&hive).await == keepers);
    hive.ok(&["service", "stop"]).await;

    let after = new.json(&["agent", "show", "bee"]).await;
    assert_eq!((&after["key"], &after["next"]), (&before["key"], &before["next"]));
    assert_eq!(after["state"], "stopped");
    assert_eq!(new.store().settings().unwrap().host, hive.store().settings().unwrap().host);
    assert_eq!(new.owner().await.written_by(owner.key(), channel).await[0].text, "kept");
    new.ok(&["agent", "start", "bee"]).await;
    assert_has!(new.ok(&["ask", "bee", "again"]).await, "You said");
}

/// As any other `age` program would, at a cost that takes no time.
fn encrypted(contents: &[u8], passphrase: &str) -> Vec<u8> {
    let mut recipient = age::scrypt::Recipient::new(passphrase.into());
    recipient.set_work_factor(2);
    age::encrypt(&recipient, contents).unwrap()
}

/// The archive in a new backup of `computer`, which was given the decomposed passphrase.
async fn archive_of(computer: &Computer) -> Vec<u8> {
    computer.run(&["backup", "file"], DECOMPOSED).await.ok();
    let mut identity = age::scrypt::Identity::new(PASSPHRASE.into());
    identity.set_max_work_factor(18);
    age::decrypt(&identity, &std::fs::read(computer.path("file")).unwrap()).unwrap()
}

#[tokio::test]
async fn only_an_earlier_backup_is_replaced() {
    let computer = Computer::new().await;
    let archive = archive_of(&computer).await;
    computer.run(&["backup", "file"], "another passphrase").await.ok();
    let copy = computer.write("copy", encrypted(&archive, PASSPHRASE));
    computer.run(&["backup", &copy], PASSPHRASE).await.ok();
    let format_1 = std::fs::read(repository().join("fixtures/format-1/host.backup")).unwrap();
    computer.run(&["backup", &computer.write("old", format_1)], PASSPHRASE).await.ok();

    for other in [b"mine".into(), encrypted(b"mine", PASSPHRASE), encrypted(&archive, "unknown")] {
        let file = computer.write("other", &other);
        assert_has!(computer.run(&["backup", &file], PASSPHRASE).await.fails(), "not a backup");
        assert_eq!(std::fs::read(&file).unwrap(), other);
    }
    assert_has!(computer.run(&["backup", "no/folder"], PASSPHRASE).await.fails(), "no folder");
    let short = "e\u{301}".repeat(9);
    assert_has!(computer.run(&["backup", "new"], &short).await.fails(), "under 10 characters");
    assert!(!computer.path("new").exists());
}

#[tokio::test]
async fn a_restore_that_fails_changes_nothing() {
    /// A chunk of `age`'s stream, with its tag.
    const CHUNK: usize = 64 * 1024 + 16;
    let old = Computer::new().await;
    let new = Computer::blank();
    let mut archive = archive_of(&old).await;
    // After this padding, the last chunks hold nothing that tar would read.
    archive.resize(archive.len().next_multiple_of(64 * 1024) + 128 * 1024, 0);
    let whole = encrypted(&archive, DECOMPOSED);
    let flipped = |at: usize| {
        let mut file = whole.clone();
        file[at] ^= 1;
        file
    };
    let mut no_database = archive.clone();
    no_database[512..1024].fill(0xff);
    let mut format_1 = std::fs::read(repository().join("fixtures/format-1/host.backup")).unwrap();
    format_1[1000] ^= 1;
    for (file, passphrase, why) in [
        (whole.clone(), "1234567890", "passphrase is wrong"),
        (flipped(whole.len() / 2), PASSPHRASE, "cut short or damaged"),
        (flipped(whole.len() - 1), PASSPHRASE, "cut short or damaged"),
        (whole[..30].into(), PASSPHRASE, "cut short or damaged"),
        (whole[..whole.len() / 2].into(), PASSPHRASE, "cut short or damaged"),
        (whole[..whole.len() - CHUNK].into(), PASSPHRASE, "cut short or damaged"),
        ([&whole, b"\n".as_slice()].concat(), PASSPHRASE, "cut short or damaged"),
        (encrypted(&archive[..2000], PASSPHRASE), PASSPHRASE, "cut short or damaged"),
        (encrypted(&no_database, PASSPHRASE), PASSPHRASE, "database is damaged"),
        (encrypted(b"", PASSPHRASE), PASSPHRASE, "not a backup"),
        (format_1, "a throw-away passphrase", "the backup is damaged"),
        (b"beehive backup 2\n".into(), PASSPHRASE, "newer Beehive"),
        (b"mine".into(), PASSPHRASE, "not a backup"),
    ] {
        assert_has!(new.run(&["restore", &old.write("bad", file)], passphrase).await.fails(), why);
        assert!(!new.layout().root().exists(), "{why}");
    }
    assert_has!(new.run(&["restore", "absent"], PASSPHRASE).await.fails(), "No such file");

    let whole = old.write("whole", whole);
    assert_has!(old.run(&["restore", &whole], PASSPHRASE).await.fails(), "set up already");
    // The other program took the passphrase as it was typed, decomposed.
    new.run(&["restore", &whole], PASSPHRASE).await.ok();
    assert_eq!(new.store().settings().unwrap().host, old.store().settings().unwrap().host);
}

#[tokio::test]
async fn a_restore_that_fails_after_storing_the_secrets_takes_them_back() {
    let new = Computer::blank();
    let root = new.layout().root().to_owned();
    std::fs::create_dir_all(&root).unwrap();
    // A file where the plugins' folder belongs.
    std::fs::write(new.layout().plugins(), "mine").unwrap();
    let backup = repository().join("fixtures/format-1/host.backup");
    let restored = new.run(&["restore", backup.to_str().unwrap()], "a throw-away passphrase").await;
    assert_has!(restored.fails(), "plugins");
    let left: Vec<_> = root.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(left, [new.layout().plugins()]);
}
