//! State that an earlier build wrote, which every later one must open. See `fixtures/README.md`.

mod make;
mod open;

use std::path::{Path, PathBuf};

use axum::extract::Path as UrlPath;
use beehive::provider::loopback::Loopback;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{BEEHIVE, Computer, repository};

const REMAKE: &str = "BEEHIVE_REMAKE=fixtures cargo test --workspace stored::";
/// Both addresses are stored, so they are fixed: below the ports of other tests.
const RELAY: &str = "ws://127.0.0.1:9717";
const PROVIDER: &str = "127.0.0.1:9718";
/// A folder that every system has, and that nothing here writes to.
const WORKSPACE: &str = "/var/tmp";
/// Served beside the provider, and only while a fixture is made.
const REPOSITORY: &str = "http://127.0.0.1:9718/app.git";
const STORED_HARNESS: &str = "/bin/sh";
/// The format that this build writes, and so the only one that can be remade.
const LATEST: u32 = 2;
const KEY: &str = "a-throw-away-key";
const PASSPHRASE: &str = "a throw-away passphrase";

/// One test, since each part needs the same two ports.
#[tokio::test]
async fn a_stored_state_folder_and_its_backup_open_whole() {
    let provider = Loopback::start(KEY).await.unwrap();
    let listener = tokio::net::TcpListener::bind(PROVIDER).await.unwrap();
    let no_sign_in = axum::routing::any(axum::http::StatusCode::NOT_FOUND);
    let forge = Computer::blank();
    let served = forge.path("app.git");
    let repository_file = axum::routing::get(async move |UrlPath(file): UrlPath<String>| {
        std::fs::read(served.join(file)).map_err(|_| axum::http::StatusCode::NOT_FOUND)
    });
    let routes = provider.router().route("/oidc/{*rest}", no_sign_in);
    let routes = routes.route("/app.git/{*file}", repository_file);
    let serving = axum::serve(listener, routes).into_future();
    let _serving = AbortOnDropHandle::new(tokio::spawn(serving));
    if std::env::var("BEEHIVE_REMAKE").as_deref() == Ok("fixtures") {
        make::fixture(&provider, &forge).await;
    }
    drop(forge);
    for format in 1..=LATEST {
        open::state_folders(format, &provider).await;
        open::backup(format, &fixture(format, "host.backup"), PASSPHRASE).await;
    }
    open::backup(1, &repository().join("fixtures/age/host.backup"), "côrrect horse battery").await;
}

fn fixture(format: u32, name: &str) -> PathBuf {
    repository().join(format!("fixtures/format-{format}")).join(name)
}

/// A computer on which no harness can be found.
fn host() -> Computer {
    let mut host = Computer::blank();
    host.env.push(("BEEHIVE_SEARCH_PATH", host.path("nowhere").into()));
    host
}

/// The owner's other computer, whose file store is encrypted.
fn desk() -> Computer {
    let mut desk = Computer::blank();
    desk.write("credentials/beehive-secrets", "a throw-away credential, of over 32 bytes");
    desk.env.push(("CREDENTIALS_DIRECTORY", desk.path("credentials").into()));
    desk
}

/// Puts the fake harness in place of the stored one, which names no path of any computer.
fn give_harness(host: &Computer) {
    replace_executable(host, STORED_HARNESS, &fake_harness());
}

fn fake_harness() -> String {
    Path::new(BEEHIVE).with_file_name("examples/fake-harness").display().to_string()
}

fn replace_executable(host: &Computer, old: &str, new: &str) {
    let database = rusqlite::Connection::open(host.layout().database()).unwrap();
    let sql = "UPDATE catalog SET body = json_set(body, '$.executable', ?2)
               WHERE body ->> 'executable' = ?1";
    assert_eq!(database.execute(sql, [old, new]).unwrap(), 1);
}

/// Each file below `folder`, relative to it.
fn files(folder: &Path) -> Vec<PathBuf> {
    let below = |entry: std::fs::DirEntry| {
        let name = PathBuf::from(entry.file_name());
        match entry.path().is_dir() {
            true => files(&entry.path()).iter().map(|file| name.join(file)).collect(),
            false => vec![name],
        }
    };
    folder.read_dir().unwrap().map(Result::unwrap).flat_map(below).collect()
}

/// The words of a command line, none of which has a space.
fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
