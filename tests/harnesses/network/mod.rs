//! Real package managers in an agent's shell, on an internet of the test's own. These tests
//! need pip, Git, curl, `unshare` and `ip`.
#![cfg(target_os = "linux")]

use std::path::Path;

use crate::assert_has;
use crate::support::internet::Internet;
use crate::support::{Computer, git, real, require_sandbox};

/// Has an agent run `fetch.sh`, and returns the requests that the internet got for it.
async fn fetch_with_each(internet: &Internet, mut computer: Computer, hosts: &str) -> String {
    require_sandbox();
    let publish = computer.write("publish.sh", include_str!("publish.sh"));
    git::sh(internet.files(), &format!("sh '{publish}' {hosts}"));
    let node = real::tools().join("node").canonicalize().unwrap();
    let cargo = Path::new(env!("CARGO")).canonicalize().unwrap();
    let [node, cargo] = [&node, &cargo].map(|it| it.ancestors().nth(2).unwrap().to_str().unwrap());
    let programs = format!("{node}/bin:{cargo}/bin:/usr/bin:/bin");
    computer.env.push(("PATH", programs.clone().into()));

    let script = computer.write("work/fetch.sh", include_str!("fetch.sh"));
    computer.ok(&["workspace", "add", "work", "work", "--read", node, "--read", cargo]).await;
    computer.ok(&["network", "allow", "git.example", "--workspace", "work"]).await;
    let _provider = computer.add_fake_runtime().await;
    computer.start_agent("a", "fake", &["--workspace", "work", "--permissions", "allow"]).await;
    let printed = computer.ask("a", &format!("sh sh '{script}' '{programs}'")).await;
    assert_has!(printed, "from npm", "from pip", "from cargo", "from git", "hello and hello");
    internet.requests().join("\n")
}

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn each_reaches_its_default_registry() {
    let Some(internet) = Internet::enter("network::each_reaches_its_default_registry").await else {
        return;
    };
    let hosts = "registry.npmjs.org files.pythonhosted.org static.crates.io";
    assert_has!(
        fetch_with_each(&internet, internet.computer().await, hosts).await,
        "registry.npmjs.org/tiny ",
        "pypi.org/simple/tiny/ ",
        "index.crates.io/ti/ny/tiny "
    );
}

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn each_reaches_the_operators_private_mirror_without_its_password() {
    let name = "network::each_reaches_the_operators_private_mirror_without_its_password";
    let Some(internet) = Internet::enter(name).await else { return };
    let computer = internet.computer().await;
    let mirror = "https://me:secret@mirror.example/";
    computer
        .write("user/.npmrc", format!("registry={mirror}\n//mirror.example/:_authToken=secret"));
    computer.write("user/.config/pip/pip.conf", format!("[global]\nindex-url = {mirror}simple"));
    computer.write(
        "user/.cargo/config.toml",
        format!("source.crates-io.replace-with = 'ours'\nsource.ours.registry = 'sparse+{mirror}'"),
    );
    let requests = fetch_with_each(&internet, computer, &"mirror.example ".repeat(3)).await;
    let is_expected =
        |it: &str| it.starts_with("mirror.example/") || it.starts_with("git.example/");
    assert!(requests.lines().all(is_expected) && !requests.contains("authorization"), "{requests}");
}
