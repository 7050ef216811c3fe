use std::os::unix::fs::PermissionsExt;

use super::{Hive, host};
use crate::assert_has;
use crate::support::Computer;

const PASSPHRASE: &str = "côrrect horse battery";

#[tokio::test]
async fn a_restored_host_has_the_same_identities_and_every_agent_stopped() {
    let (hive, new) = (Hive::new().await, Computer::blank());
    hive.start("bee").await;
    let owner = hive.owner().await;
    let channel = owner.channel(&[]).await;
    owner.post(channel, "kept", &[]).await;
    let (before, file) = (hive.show("bee").await, hive.path("hive.backup").display().to_string());
    assert_has!(hive.run(&["backup", "hive.backup"], PASSPHRASE).await.ok(), &file, "bee");
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let backup = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
    for secret in hive.layout().secrets().read_dir().unwrap() {
        let secret = std::fs::read_to_string(secret.unwrap().path()).unwrap();
        assert!(!backup.contains(&secret) && !backup.contains("practice"));
    }

    // As a Windows editor would save it.
    assert_has!(
        new.run(&["restore", &file], &format!("\u{feff}{PASSPHRASE}\r\n")).await.ok(),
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

#[tokio::test]
async fn bad_input_changes_nothing() {
    let (old, new) = (Computer::new().await, Computer::blank());
    let notes = old.write("notes", "mine");
    assert_has!(old.run(&["backup", &notes], PASSPHRASE).await.fails(), "not a backup");
    assert_eq!(std::fs::read_to_string(&notes).unwrap(), "mine");
    assert_has!(old.run(&["backup", "no/folder"], PASSPHRASE).await.fails(), "no folder");
    assert_has!(old.run(&["backup", "file"], "123456789").await.fails(), "under 10 characters");
    assert!(!old.path("file").exists());
    old.run(&["backup", "file"], "1234567890").await.ok();
    old.run(&["backup", "file"], PASSPHRASE).await.ok();

    let (file, whole) =
        (old.path("file").display().to_string(), std::fs::read(old.path("file")).unwrap());
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let huge = old.write("huge", &whole);
    std::fs::File::options().write(true).open(&huge).unwrap().set_len((1 << 30) + 1).unwrap();
    for (file, passphrase, why) in [
        (file.clone(), "1234567890", "passphrase is wrong"),
        (old.write("flipped", flipped), PASSPHRASE, "damaged"),
        (old.write("cut", &whole[..30]), PASSPHRASE, "damaged"),
        (old.write("newer", "beehive backup 2\n"), PASSPHRASE, "newer Beehive"),
        (huge, PASSPHRASE, "over the 1073741824 bytes"),
        (notes, PASSPHRASE, "not a backup"),
        ("absent".into(), PASSPHRASE, "No such file"),
    ] {
        assert_has!(new.run(&["restore", &file], passphrase).await.fails(), why);
        assert!(!new.layout().root().exists());
    }
    assert_has!(old.run(&["restore", &file], PASSPHRASE).await.fails(), "set up already");
}
