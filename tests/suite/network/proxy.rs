//! The proxy, from an agent's shell, on an internet of the test's own.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::internet::Internet;
use crate::support::{Computer, git, require_sandbox, soon};

async fn scene(computer: Computer) -> Scene {
    require_sandbox();
    Scene::on(computer, &["--permissions", "allow", "--respond-to", "anyone"]).await
}

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn only_what_is_allowed_is_reached() {
    let Some(internet) = Internet::enter("network::proxy::only_what_is_allowed_is_reached").await
    else {
        return;
    };
    let scene = scene(internet.computer().await).await;
    let get = async |rest: &str| scene.shell(&format!("curl -sSL {rest}")).await;
    assert_has!(get("http://a.example/hello").await, "not on the list", "`!allow a.example`");
    assert_has!(get("https://a.example/hello").await, "403");
    scene.network("allow a.example").await;
    assert_eq!(get("https://a.example/hello http://a.example/redirect?/hello").await, "hellohello");
    assert_eq!(get("-H 'Host: b.example' -U a:b http://A.example./hello").await, "hello");
    assert_has!(get("https://a.example/redirect?http://b.example/hello").await, "`b.example:80`");
    assert_has!(get("--noproxy '*' http://203.0.113.10/hello").await, "failed");
    let big = "-H \"X: $(head -c 70000 /dev/zero | tr '\\0' x)\" -w '%{http_code}' http://a.example/hello";
    assert_eq!(get(big).await, "431");
    let requests = internet.requests();
    let is_clean = |it: &String| it.starts_with("a.example/") && !it.contains("proxy-");
    assert!(requests.len() == 5 && requests.iter().all(is_clean), "{requests:#?}");

    scene.network("set public").await;
    assert_eq!(get("https://b.example/hello").await, "hello");
    internet.requests();
    let refused = [
        ("inner.example", "a private address"),
        ("10.9.0.5", "a private address"),
        ("loop.example", "a loopback address"),
        ("0x7f.1", "a loopback address"),
        ("own.example", "an address of this computer"),
        ("mapped.example", "an IPv4 address inside"),
        ("[::ffff:127.0.0.1]", "an IPv4 address inside"),
        ("[64:ff9b::a09:5]", "an IPv4 address inside"),
        ("[2002:a09:5::]", "an IPv4 address inside"),
    ];
    let urls = refused.map(|(host, _)| format!("'http://b.example/redirect?http://{host}/hello'"));
    let answers = get(&format!("--globoff --noproxy '' {}", urls.join(" "))).await;
    assert_eq!(answers.lines().count(), refused.len(), "{answers}");
    for (answer, (_, kind)) in answers.lines().zip(refused) {
        assert_has!(answer, format!("it leads to {kind}"));
    }
    assert_has!(get("https://inner.example/hello").await, "403");
    assert!(internet.requests().iter().all(|it| it.starts_with("b.example/redirect")));

    assert_has!(scene.network("allow inner.example").await, "not a public host");
    assert_eq!(get("https://inner.example/hello").await, "hello");
    assert_eq!(
        scene.logged("inner.example:80", "refused").await["reason"],
        "it leads to a private address"
    );
    assert_eq!(scene.logged("inner.example:443", "reached").await["name"], "a");
    assert_has!(get("http://nowhere.example").await, "cannot resolve");
    scene.network("set none").await;
    assert_has!(get("http://a.example/hello").await, "set to `none`");
    assert_has!(scene.ask("model").await, "answer: ");
}

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn the_owner_opens_a_name_and_the_operator_takes_it_back() {
    let name = "network::proxy::the_owner_opens_a_name_and_the_operator_takes_it_back";
    let Some(internet) = Internet::enter(name).await else { return };
    let scene = scene(internet.computer().await).await;
    // One command, which goes on by itself once the name is open.
    let retry = "permission it; sh curl -sf --retry 170 --retry-delay 1 --retry-all-errors https://a.example/hello";
    let first = scene.mention(retry).await;
    assert_has!(scene.owner.notice(first.thread(), "info").await.text, "`!allow a.example`");
    scene.computer.stranger().reply(first.thread(), "!allow b.example", &[scene.agent]).await;
    assert_has!(
        scene.outcome(&scene.follow(&first, "!allow 10.9.0.5").await).await,
        "only the operator"
    );
    let order = scene.owner.reply(first.thread(), "!allow a.example", &[]).await;
    assert_eq!(scene.outcome(&first).await, "answer: hello");
    assert_eq!(scene.outcome(&order).await, "answer: re: !allow a.example");
    scene.outcome(&scene.mention("!allow inner.example").await).await;
    assert_has!(scene.shell("curl -s http://inner.example/hello").await, "a private address");
    assert_has!(scene.shell("curl -s http://b.example/hello").await, "not on the list");

    scene.computer.start_agent("other", "fake", &["--permissions", "allow"]).await;
    let others = scene.computer.ask("other", "sh curl -s http://a.example/hello").await;
    assert_has!(others, "not on the list");
    assert_has!(scene.network("list").await, "a.example", "the agent a", "`!allow`");

    let server = TcpListener::bind("203.0.113.10:7000").await.unwrap();
    // A request that its program gives up is ended at the server too.
    scene.shell("curl -s --max-time 3 http://a.example:7000").await;
    let (mut abandoned, _) = soon("the request", server.accept()).await.unwrap();
    soon("the request's end", abandoned.read_to_end(&mut Vec::new())).await.unwrap();

    let waiting = scene.mention("sh curl -sS --proxytunnel http://a.example:7000").await;
    let (mut tunnel, _) = soon("the tunnel", server.accept()).await.unwrap();
    tunnel.read_u8().await.unwrap();
    scene.network("remove a.example").await;
    soon("the tunnel's end", tunnel.read_to_end(&mut Vec::new())).await.unwrap();
    assert_has!(scene.outcome(&waiting).await, "Empty reply");
}

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn the_operators_proxy_carries_what_is_allowed_for_tools_too() {
    let name = "network::proxy::the_operators_proxy_carries_what_is_allowed_for_tools_too";
    let Some(internet) = Internet::enter(name).await else { return };
    let heads = start_operators_proxy().await;
    let mut computer = internet.computer().await;
    let proxy = "http://me:secret@10.9.0.5:3128";
    let variables = [("https_proxy", proxy), ("HTTP_PROXY", proxy), ("NO_PROXY", "*.b.example")];
    computer.env.extend(variables.map(|(name, value)| (name, value.into())));
    let scene = scene(computer).await;
    scene.network("set public").await;
    let urls = "https://a.example/hello http://unresolved.example/hello https://b.example/hello";
    assert_eq!(scene.shell(&format!("curl -sS {urls}")).await, "hellohellohello");
    assert_has!(scene.shell("curl -s http://inner.example/hello").await, "a private address");
    assert!(!scene.shell("env").await.contains("secret"));
    assert_has!(scene.shell("curl -sX TRACE http://a.example/hello").await, "no TRACE");
    assert_has!(scene.shell("curl -si http://a.example/absent").await, "404", "with this status");

    let script = r#"read _; echo '{"id":1}'; read _; read _
        printf '{"result":{"content":[{"text":"%s"}]}}\n' "$(curl -s https://c.example/hello http://10.9.0.5)"; read _"#;
    scene.computer.ok(&["tool", "add", "fetch", "--", "sh", "-c", script]).await;
    scene.computer.ok(&["agent", "save", "a", "--tools", "fetch"]).await;
    scene.computer.ok(&["agent", "restart", "a"]).await;
    assert_has!(
        scene.ask("call fetch it {}").await,
        "helloBeehive refused a connection to `10.9.0.5:80`"
    );

    let heads = heads.lock().unwrap();
    let asked: Vec<_> = heads.iter().map(|head| head.split(" HTTP/").next().unwrap()).collect();
    assert_eq!(
        asked,
        [
            "CONNECT a.example:443",
            "GET http://unresolved.example/hello",
            "GET http://a.example/absent",
            "CONNECT c.example:443"
        ]
    );
    heads.iter().for_each(|head| assert_has!(head, "proxy-authorization: Basic bWU6c2VjcmV0"));
}

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn a_workspaces_remote_is_open_only_there() {
    let name = "network::proxy::a_workspaces_remote_is_open_only_there";
    let Some(internet) = Internet::enter(name).await else { return };
    git::sh(&git::repository(&internet.files().join("site")), "git update-server-info");
    let url = "http://mirror.example/site/.git";
    let scene = scene(internet.computer().await).await;
    scene.computer.ok(&["workspace", "add", "site", url]).await;
    assert_has!(scene.network("list").await, "mirror.example:80", "the Git remote");
    let look = format!("git ls-remote {url}");
    assert_has!(scene.shell(&look).await, "403");

    scene
        .computer
        .ok(&["channel", "add", &scene.channel.to_string(), "a", "--workspace", "site"])
        .await;
    assert_has!(scene.shell(&look).await, "refs/heads/");
    assert_eq!(scene.logged("mirror.example:80", "reached").await["workspace"], "site");
    assert_has!(scene.shell("curl -sS https://mirror.example/hello").await, "403");
}

/// A proxy for which every name is the test's server. Returns the heads that it gets.
async fn start_operators_proxy() -> Arc<Mutex<Vec<String>>> {
    let listener = TcpListener::bind("10.9.0.5:3128").await.unwrap();
    let heads = Arc::<Mutex<Vec<String>>>::default();
    let seen = heads.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let mut client = BufReader::new(client);
            let mut head = String::new();
            while client.read_line(&mut head).await.unwrap() > 2 {}
            let is_tunnel = head.starts_with("CONNECT");
            let port = if is_tunnel { 443 } else { 80 };
            let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            match is_tunnel {
                true => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap(),
                false => server.write_all(head.as_bytes()).await.unwrap(),
            }
            seen.lock().unwrap().push(head);
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    heads
}
