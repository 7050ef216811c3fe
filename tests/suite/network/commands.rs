//! `beehive network`. Every host here is an address or `localhost`, so nothing is looked up.

use crate::assert_has;
use crate::support::Computer;

#[tokio::test]
async fn the_list_says_where_each_host_comes_from_and_bad_input_changes_nothing() {
    let mut computer = Computer::new().await;
    computer.env.push(("npm_config_registry", "https://me:secret@npm.example/all".into()));
    let system = ["npm_config_globalconfig", "PIP_CONFIG_FILE", "UV_CONFIG_FILE"];
    computer.env.extend(system.map(|name| (name, "/dev/null".into())));
    std::fs::create_dir(computer.path("site")).unwrap();
    computer.ok(&["workspace", "add", "site", "site"]).await;
    computer.ok(&["runtime", "add", "own", "--harness", "codex", "--model", "m"]).await;
    assert_has!(
        computer.ok(&["network", "allow", " 'HTTP://203.0.113.7/a' "]).await,
        "`203.0.113.7`"
    );
    let local =
        ["network", "allow", "postgres://me:secret@localhost:5432/db", "--workspace", "SITE"];
    assert_has!(computer.ok(&local).await, "`localhost:5432`", "127.0.0.1:5432");
    computer.ok(&["network", "set", "Public", "--workspace", "site"]).await;

    let listed = computer.ok(&["network", "list"]).await;
    let rows = listed.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has!(
        rows,
        "The network is `listed`. It is `public` in the workspace `site`.",
        "npm.example:443 all npm's registry",
        "203.0.113.7 all `network allow`",
        "localhost:5432 the workspace site `network allow`",
        "auth.openai.com:443 codex with no provider the harness's own sign-in",
    );
    assert!(!listed.contains("secret"), "{listed}");
    assert_eq!(computer.json(&["network", "list", "--workspace", "site"]).await["mode"], "public");

    for (words, error) in [
        (&["allow", "localhost"][..], "beehive network allow localhost:PORT"),
        (&["allow", "*.example.com"], "no wildcard"),
        (&["allow", "https://me:secret@a b"], "that is not a host"),
        (&["allow", "0.0.0.0:80"], "a reserved address"),
        (&["allow", "10.0.0.1", "--workspace", "other"], "there is no workspace `other`"),
        (&["log", "--workspace", "other"], "there is no workspace `other`"),
        (&["remove", "npm.example"], "comes from npm's registry"),
        (&["remove", "localhost:5432"], "of the workspace `site`"),
        (&["set", "open"], "listed, public, none"),
    ] {
        assert_has!(computer.fails(&[&["network"], words].concat()).await, error);
    }
    assert_eq!(computer.ok(&["network", "list"]).await, listed);

    computer.ok(&["workspace", "remove", "site"]).await;
    computer.ok(&["workspace", "add", "site", "site"]).await;
    computer.ok(&["network", "remove", "203.0.113.7"]).await;
    let listed = computer.ok(&["network", "list", "--workspace", "site"]).await;
    assert!(
        ["public", "5432", "203.0.113.7"].iter().all(|gone| !listed.contains(gone)),
        "{listed}"
    );
}
