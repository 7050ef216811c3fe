//! Which addresses are Git URLs, and which servers a repository may send the host to.

use beehive::model::catalog::git_url::GitUrl;
use beehive::model::git::branches::branch_name;

fn url(text: &str) -> GitUrl {
    text.parse().unwrap()
}

#[test]
fn a_url_is_kept_without_credentials_and_names_no_path_or_program() {
    for (typed, kept) in [
        (" HTTPS://Forge.Example:443/a/b.git/ ", "https://forge.example/a/b.git"),
        ("https://token@forge.example/a", "https://forge.example/a"),
        ("ssh://git@forge.example:2222/a", "ssh://git@forge.example:2222/a"),
        ("git@forge.example:a/b.git", "git@forge.example:a/b.git"),
        ("forge:/srv/a", "forge:/srv/a"),
    ] {
        assert_eq!(url(typed).to_string(), kept);
    }
    let longest = format!("https://a.example/{}", "b".repeat(GitUrl::LIMIT - 18));
    assert_eq!(url(&longest).to_string(), longest);
    for text in [
        "https://me:hunter2@forge.example/a",
        "https://forge.example/a?token=hunter2",
        "me:hunter2@forge.example:a",
        "file:///srv/a",
        "/srv/a",
        "/srv/a:b",
        "ext::sh -c true",
        "helper://forge.example/a",
        "ssh://-oProxyCommand=true/a",
        "-u:a",
        "https://forge.example",
        "git@forge.example:a\nb",
        &format!("{longest}b"),
    ] {
        let error = text.parse::<GitUrl>().expect_err(text);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn a_submodule_gets_credentials_only_on_its_parents_server() {
    let parent = url("git@forge.example:team/site.git");
    let resolve = |text| GitUrl::of_submodule(Some(&parent), text);
    assert_eq!(resolve("../lib.git"), Some(url("git@forge.example:team/lib.git")));
    assert_eq!(resolve("../../other/lib"), Some(url("git@forge.example:other/lib")));
    assert_eq!(resolve("../../../lib"), None);
    assert_eq!(GitUrl::of_submodule(None, "../lib"), None);
    for (text, is_same, is_ordinary) in [
        ("https://forge.example/lib", true, true),
        ("ssh://git@forge.example:22/lib", true, false),
        ("http://forge.example/lib", false, false),
        ("https://forge.example:8443/lib", false, false),
        ("https://other.example/lib", false, true),
        ("git@other.example:lib", false, false),
        ("https://localhost/lib", false, false),
        ("https://192.0.2.1/lib", false, false),
    ] {
        let found = (url(text).has_server_of(&parent), url(text).is_ordinary_https());
        assert_eq!(found, (is_same, is_ordinary), "{text}");
    }
}

#[test]
fn every_agents_name_gives_a_branch() {
    for name in ["bee", "v1.2", "a..b", "a.lock", "a."] {
        let branch = branch_name(&name.parse().unwrap(), "0123456789");
        crate::support::git::sh("/".as_ref(), &format!("git check-ref-format --branch {branch}"));
    }
}
