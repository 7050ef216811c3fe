//! After a journey with every kind of provider, no secret is anywhere but in the vault.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use beehive::provider::loopback::{Answer, Loopback, REPLY};
use beehive::vault::SecretId;
use nostr::ToBech32;

use super::start_agent;
use super::workspace::{PERSONAL_TOKEN, PRINCIPAL, Workspace};
use crate::assert_has;
use crate::support::Computer;
use crate::support::processes::descendants;

const KINDS: [(&str, &str, &str); 6] = [
    ("anthropic", "claude", "claude-opus-4-7"),
    ("openai", "codex", "gpt-5.5"),
    ("openrouter", "pi", "vendor/model"),
    ("openai-compatible", "goose", "local-model"),
    ("mesh", "goose", "mesh"),
    ("databricks", "goose", "databricks-claude-opus-4-7"),
];

#[tokio::test]
async fn no_secret_is_outside_the_vault() {
    let (computer, workspace) = (Computer::with_real_harnesses().await, Workspace::start().await);
    let (mut secrets, mut printed, mut providers) = (Vec::new(), String::new(), Vec::new());
    let mut run = async |args: &[&str], input: &str| {
        let ran = computer.run(&[&["--json"], args].concat(), input).await;
        printed += &format!("{}{}", ran.stdout, ran.stderr);
        ran
    };
    for (kind, harness, model) in KINDS {
        let key =
            if kind == "mesh" { String::new() } else { format!("sk-{}", uuid::Uuid::new_v4()) };
        let provider = Loopback::start(&key).await.unwrap();
        if kind == "databricks" {
            workspace.add_to(&computer, kind).await.ok();
            workspace.expire_tokens();
        } else {
            run(&["provider", "add", kind, "--kind", kind, "--url", &provider.url()], &key)
                .await
                .ok();
        }
        start_agent(&computer, kind, harness, kind, model).await;
        // Whatever the harness can see ends up in its own records of the session.
        let models = if kind == "databricks" { &workspace.models } else { &provider };
        models.once(Answer::Shell("env".into()));
        assert_has!(run(&["ask", kind, "hello"], "").await.ok(), REPLY);
        assert_has!(models.request(1).await.tool_results[0], "HOME=");
        for args in [["provider", "models", kind], ["agent", "show", kind], ["agent", "logs", kind]]
        {
            run(&args, "").await.ok();
        }
        secrets.extend([key].into_iter().filter(|key| !key.is_empty()));
        providers.push(provider);
    }
    run(&["provider", "set-key", "databricks"], PERSONAL_TOKEN).await.ok();
    run(&["provider", "set-key", "databricks", "--client-id", PRINCIPAL.0], PRINCIPAL.1).await.ok();
    run(&["provider", "set-key", "openai"], &secrets[0]).await.fails();
    providers[0].expect_key("revoked");
    run(&["provider", "models", "anthropic"], "").await.fails();
    for args in [
        &["provider", "list"][..],
        &["agent", "list"],
        &["usage"],
        &["doctor"],
        &["service", "status"],
    ] {
        run(args, "").await;
    }

    secrets.extend([PERSONAL_TOKEN, PRINCIPAL.1].map(String::from));
    secrets.extend(workspace.state.borrow().issued.clone());
    let mut raw: Vec<Vec<u8>> = secrets.into_iter().map(String::into_bytes).collect();
    let vault = computer.vault();
    let mut identities = 0;
    for id in vault.list().unwrap() {
        if let SecretId::Identity(key) = id {
            let secret = vault.keys(key).await.unwrap().secret_key().clone();
            raw.extend([
                secret.to_secret_bytes().into(),
                secret.to_secret_hex().into(),
                secret.to_bech32().unwrap().into(),
            ]);
            identities += 1;
        }
    }
    assert_eq!(identities, 2 + KINDS.len());
    let forms: Vec<_> = raw.iter().flat_map(|secret| forms(secret)).collect();

    let mut places = files(&computer.path(""));
    let in_vault: Vec<_> =
        places.extract_if(.., |path| path.starts_with(computer.path("state/secrets"))).collect();
    assert_eq!(
        holding(&computer, &forms, &in_vault).len(),
        identities + KINDS.len() - 1,
        "the search finds what is there"
    );
    assert!(places.contains(&computer.path("state/relay.db")));
    places.push(computer.write("printed", printed).into());
    if cfg!(target_os = "linux") {
        let service = computer.service_pid().await;
        let tree = [vec![service], descendants(service)].concat();
        assert!(tree.len() > 2 * KINDS.len(), "each agent has a keeper and a harness: {tree:?}");
        let seen = tree.iter().flat_map(|pid| {
            ["cmdline", "environ"].map(|part| std::fs::read(format!("/proc/{pid}/{part}")))
        });
        places
            .push(computer.write("processes", seen.flatten().flatten().collect::<Vec<_>>()).into());
    }
    assert_eq!(holding(&computer, &forms, &places), [""; 0]);
}

/// As it is, in hex, and in base64 at each of the three offsets.
fn forms(secret: &[u8]) -> Vec<Vec<u8>> {
    let mut forms =
        vec![secret.into(), hex::encode(secret).into(), hex::encode_upper(secret).into()];
    for skipped in 0..3 {
        let groups = &secret[skipped..][..(secret.len() - skipped) / 3 * 3];
        forms.extend(
            [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD]
                .map(|engine| engine.encode(groups).into()),
        );
    }
    // A pattern is one line, so of raw bytes only the longest run counts.
    let longest = |form: Vec<u8>| {
        form.split(|byte| matches!(byte, b'\n' | 0)).max_by_key(|run| run.len()).unwrap().into()
    };
    forms.into_iter().map(longest).collect()
}

/// The files that hold one of the patterns.
fn holding(computer: &Computer, patterns: &[Vec<u8>], files: &[PathBuf]) -> Vec<String> {
    let patterns = computer.write("patterns", patterns.join(&b'\n'));
    let mut grep = std::process::Command::new("grep");
    let found = grep.env("LC_ALL", "C").args(["-alFf", &patterns]).args(files).output().unwrap();
    assert!(matches!(found.status.code(), Some(0 | 1)), "{found:?}");
    String::from_utf8(found.stdout).unwrap().lines().map(String::from).collect()
}

/// Links are not followed.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let each = entries.flat_map(|entry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    });
    each.collect()
}
