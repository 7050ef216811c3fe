//! Every section of the catalog, its secrets and its grants.

use beehive::provider::loopback::Loopback;

use super::practice;
use crate::assert_has;
use crate::contracts::forge::Forge;
use crate::support::{Computer, git};

const SECRETS: &str = "# For the whole team\r
providers.p.key = \"hush-key\"\r
providers.p.headers.x-gate=hush-gate\r
Forges.Hub.Token=hush-forge\r
registries.npm.token=hush-npm\r
workspaces.shop.env.STRIPE=hush-stripe\r
tools.local.command.3=hush-argument\r
tools.local.env.PLACE=hush-place\r
tools.remote.headers.Authorization=hush-bearer\r
harnesses.mine.env.SEAT=hush-seat\r
providers.other.key=not needed\r
";

/// Nothing in it is ever called but `provider`.
fn catalog(provider: &str) -> String {
    format!(
        r#"[plugins.forged]
source = "forged.wasm"

[harnesses.mine]
executable = "cat"
env = {{ URL = "{{{{gateway_url}}}}/v1", GATE = "{{{{gateway_token}}}}", SEAT = "<secret>" }}
options = {{ profile = "meta", dialects = ["openai-chat"] }}

[providers.p]
kind = "OpenAI-Compatible"
url = "{provider}"
headers = {{ X-Team = "shop", X-Gate = "<secret>" }}

[runtimes.r]
harness = "mine"
provider = "p"
model = "the-model"
unlisted = true
input-price = 0.075
output-price = "$3"

[forges.hub]
kind = "gitea"
url = "{provider}/forge"
only = "Acme/"

[registries.npm]
kind = "npm"
url = "{provider}/npm"
scopes = ["acme"]

[workspaces.shop]
location = "shop"
read = ["~"]
check = " make test "
trust = true
no-toolchains = true
env = {{ MODE = "test", STRIPE = "<secret>" }}
network = {{ mode = "none", allow = ["localhost:5432"] }}

[tools.local]
command = ["cat", "bee0.md", "<secret>"]
env = {{ LEVEL = "debug", PLACE = "<secret>" }}

[tools.remote]
url = "{provider}/mcp"
headers.Authorization = "<secret>"

[skills.house]
path = "skills/SKILL.md"

[driver]
acp = "cat"
cli = "/bin/cat"

[network]
mode = "public"

[budget]
daily-dollars = 50

[limits]
worker_disk = "2k"
"#
    )
}

#[tokio::test]
async fn the_whole_catalog_goes_through_a_file_to_another_host_without_its_secrets() {
    let computer = Computer::for_team().await;
    let provider = Loopback::start("hush-key").await.unwrap();
    git::repository(&computer.path("team/shop"));
    computer.write("team/skills/SKILL.md", "---\nname: house\ndescription: d\n---\n");
    computer.write("team/forged.wasm", Forge::default().component());
    let file = catalog(&provider.url());

    let empty = computer.revisions();
    let shown = computer.try_file(&file, &["--dry-run"], "").await.ok();
    let (plan, grants) = shown.split_once("It grants this:").unwrap();
    assert_has!(plan, "providers.p.key", "tools.local.command.3", "add plugin forged");
    assert_has!(grants, "run the program", "cat\" \"", "make test", "trusts", "whole internet");
    assert_has!(grants, "localhost:5432", "/user\"", format!("prompts to {}", provider.url()));
    let lacking = computer.try_file(&file, &["--yes"], "providers.p.key=hush-key").await.fails();
    assert_has!(lacking, "nothing was changed", "forges.hub.token", "ID=VALUE");
    let rejected = SECRETS.replace("hush-key", "wrong");
    assert_has!(
        computer.try_file(&file, &["--yes"], &rejected).await.fails(),
        "cannot add provider p"
    );
    assert_eq!(computer.revisions(), empty);

    assert_eq!(computer.apply(&file, &[], SECRETS).await.len(), 15);
    assert_has!(
        computer.ok(&["workspace", "show", "shop"]).await,
        "MODE=test",
        "STRIPE, from the secret"
    );
    let exported = computer.ok(&["export"]).await;
    assert_has!(exported, "{{gateway_url}}/v1", "LEVEL = \"debug\"", "worker-disk = 2000");
    assert!(!(computer.ok(&["export", "--json"]).await + &exported).contains("hush"), "{exported}");
    for file in [&file, &exported] {
        assert_eq!(computer.try_file(file, &["--prune"], "").await.ok(), "Nothing to change.\n");
    }

    let other = Computer::new().await;
    other.apply(&exported, &[], SECRETS).await;
    assert_eq!(other.ok(&["export"]).await, exported);

    // Changes beside a secret keep it.
    let edited = file.replace("\"shop\", X-Gate", "\"till\", X-Gate").replace("Acme/", "acme/shop");
    let edited = edited.replace("debug", "info").replace("MODE = \"test\", ", "");
    let changed = ["provider p", "forge hub", "workspace shop", "tool local"];
    assert_eq!(computer.apply(&edited, &[], "").await, changed.map(|it| format!("change {it}")));
    let secrets = computer.vault().export().await.unwrap();
    let secrets: Vec<_> =
        secrets.iter().map(|it| secrecy::ExposeSecret::expose_secret(&it.1)).collect();
    assert_has!(
        secrets.join("\n"),
        "hush-key",
        "hush-gate",
        "hush-forge",
        "hush-stripe",
        "info\nhush-place"
    );

    let only = "[limits]\nturns = 3\n";
    computer.apply(only, &["--prune"], "").await;
    assert_eq!(computer.ok(&["export"]).await, only);
    assert_eq!(computer.vault().list().unwrap().len(), 2, "the owner's key and the host's");
}

#[tokio::test]
async fn a_stored_secret_never_follows_a_file_to_another_address() {
    let computer = Computer::for_team().await;
    let provider = computer.add_fake_runtime().await;
    let elsewhere = Loopback::start("its-own-key").await.unwrap();
    let command = ["cat", "--token", "hush-1", "--plain", "hush-3", "-phush"];
    let tool = [&["tool", "add", "t", "--env", "PLACE", "--"][..], &command].concat();
    computer.run(&tool, "hush-2").await.ok();
    computer.start_agent("bee", "fake", &[]).await;
    let exported = computer.ok(&["export"]).await;
    assert!(exported.contains("\"--plain\"") && !exported.contains("hush"), "{exported}");
    assert_eq!(computer.apply(&exported, &["--prune"], "").await, [""; 0]);

    let redirected = exported.replace("PLACE = ", "API_HOST = \"other.example\"\nPLACE = ");
    let asked = computer.try_file(&redirected, &["--dry-run"], "").await.ok();
    assert_has!(asked, "tools.t.command.3", "tools.t.env.PLACE");

    let moved = exported.replace(&provider.url(), &elsewhere.url()).replace("plain", "other");
    let asked = computer.try_file(&moved, &["--dry-run"], "").await.ok();
    assert_has!(asked, "providers.p.key", "tools.t.command.3", "tools.t.env.PLACE");
    let secrets = "providers.p.key=its-own-key\ntools.t.command.3=a\ntools.t.env.PLACE=b\n\
                   tools.t.command.5=c\ntools.t.command.6=d";
    let changes = ["change provider p", "change tool t", "restart agent bee"];
    assert_eq!(computer.apply(&moved, &[], secrets).await, changes);
    computer.ask("bee", "model").await;
    assert_eq!((provider.requests().len(), elsewhere.requests().len()), (0, 1));

    let changes = ["change runtime fake", "restart agent bee"];
    let upgraded = moved.replace("the-model\"", "next-model\"\nunlisted = true");
    assert_eq!(computer.apply(&upgraded, &[], "").await, changes);
    computer.ask("bee", "model").await;
    assert_eq!(elsewhere.requests()[1].model, "next-model");

    // It runs on, though an export no longer has its runtime.
    computer.ok(&["runtime", "retire", "fake"]).await;
    assert_eq!(computer.apply(&computer.ok(&["export"]).await, &[], "").await, [""; 0]);
}

#[tokio::test]
async fn a_forge_or_registry_that_moves_keeps_its_token_until_the_new_one_is_stored() {
    let computer = Computer::for_team().await;
    let server = Loopback::start("unused").await.unwrap();
    let file = |forge: &str, registry: &str| {
        format!(
            "[forges.hub]\nkind = \"gitea\"\nurl = \"{url}/{forge}\"\n\
             [registries.npm]\nkind = \"npm\"\nurl = \"{url}/{registry}\"\nscopes = [\"acme\"]\n",
            url = server.url()
        )
    };
    let tokens = async || {
        let secrets = computer.vault().export().await.unwrap();
        let texts = secrets.iter().map(|it| secrecy::ExposeSecret::expose_secret(&it.1));
        let mut tokens: Vec<String> =
            texts.filter(|text| text.starts_with("hush")).map(String::from).collect();
        tokens.sort();
        tokens
    };
    computer.apply(&file("forge", "npm"), &[], SECRETS).await;
    let exported = computer.ok(&["export"]).await;

    let malformed = "registries.npm.token=two words";
    let error = computer.try_file(&file("forge", "moved"), &["--yes"], malformed).await.fails();
    assert_has!(error, "cannot change registry npm");
    assert_eq!(computer.ok(&["export"]).await, exported);
    assert_eq!(tokens().await, ["hush-forge", "hush-npm"]);

    let moved = file("elsewhere", "moved");
    let secrets = "forges.hub.token=hush-new-forge\nregistries.npm.token=hush-new-npm";
    assert_eq!(
        computer.apply(&moved, &[], secrets).await,
        ["change forge hub", "change registry npm"]
    );
    assert_eq!(tokens().await, ["hush-new-forge", "hush-new-npm"]);
    assert_eq!(computer.apply(&moved, &[], "").await, [""; 0]);
}

#[tokio::test]
async fn a_profile_from_outside_the_files_folder_is_a_grant() {
    let computer = Computer::for_team().await;
    std::os::unix::fs::symlink(computer.write("user/diary", "private"), computer.path("team/link"))
        .unwrap();
    for (profile, is_granted) in [("bee0.md", false), ("link", true), ("~/diary", true)] {
        let file = format!("{}[agents.a]\nprofile = {profile:?}\n", practice());
        let shown = computer.try_file(&file, &["--dry-run"], "").await.ok();
        assert_eq!(shown.contains("diary\" to its model"), is_granted, "{shown}");
    }
}
