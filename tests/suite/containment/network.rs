//! What a sandboxed program reaches of the host's loopback, where the test has started servers.

use beehive::keeper::{PORT_LIMIT, Port, confinement, lacks_namespaces};
use beehive::provider::loopback::{Loopback, REPLY};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, UdpSocket};

use super::Place;
use super::processes::build_attempt;
use super::targets::{try_to, verdict_on_tcp};
use crate::support::{Computer, PATIENCE, soon};
use crate::{assert_has, on_systems};

async fn the_hosts_loopback_is_reached_only_by_asking_for_it() {
    let mut place = Place::new().await;
    let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let port = tcp.local_addr().unwrap().port();
    let ways = ["tcp", "multipath", "fast-open"];
    let script = ways.map(|way| try_to(way, &format!("./attempt {way} {port}"))).concat()
        + &try_to("udp", &format!("./attempt udp {}", udp.local_addr().unwrap().port()));

    let output = place.run(&script).await.unwrap();
    for way in ways {
        assert_has!(output, format!("{way}: {}", verdict_on_tcp(&confinement())));
    }
    // Loopback keeps the order of datagrams, so one from the sandbox would come first.
    udp.send_to(b"t", udp.local_addr().unwrap()).await.unwrap();
    let mut first = [0];
    udp.recv(&mut first).await.unwrap();
    assert_eq!(first == *b"x", confinement().to_string().contains("UDP"));

    place.grants().host_network = true;
    assert_has!(place.run(&script).await.unwrap(), "tcp: worked", "udp: worked");
}
on_systems!(in_sandbox the_hosts_loopback_is_reached_only_by_asking_for_it: as_is, unprivileged, unprivileged_without_namespaces);

async fn each_port_leads_to_its_own_listener() {
    let place = Place::new().await;
    let outside = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (chosen, chosen_pending) = Port::any().unwrap();
    let (fixed, fixed_pending) = Port::at(outside.local_addr().unwrap().port());
    let (repeated, repeated_pending) = Port::at(chosen.number());
    let numbers = [chosen.number(), fixed.number()];
    let mut spec = place.shell(&numbers.map(|port| format!("./attempt tcp {port}")).join(" && "));
    [chosen, fixed, repeated].into_iter().for_each(|port| spec.serve(port));
    let (keeper, _pipes) = place.launcher().spawn(spec).await.unwrap();
    assert!(keeper.exited().await.success());

    assert!(repeated_pending.listener().await.is_none());
    let listeners = [
        chosen_pending.listener().await.unwrap(),
        fixed_pending.listener().await.unwrap_or(outside),
    ];
    for (listener, number) in listeners.iter().zip(numbers) {
        let (mut stream, _) = soon("a connection", listener.accept()).await.unwrap();
        assert_eq!(stream.local_addr().unwrap().port(), number);
        assert_eq!(stream.read_u8().await.unwrap(), b'x');
    }
}
on_systems!(each_port_leads_to_its_own_listener: as_is, unprivileged, without_namespaces, without_landlock);

#[tokio::test]
#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]
async fn a_sandbox_has_ports_up_to_the_limit() {
    crate::support::require_sandbox();
    let mut place = Place::new().await;
    place.grants().ports = (1..=PORT_LIMIT as u16).map(|number| Port::at(number).0).collect();
    assert_eq!(place.run("echo started").await.unwrap(), "started\n");
    place.grants().ports.push(Port::at(5432).0);
    assert_has!(place.run("true").await.unwrap_err(), "at most 200 ports");
}

async fn a_program_reaches_a_server_of_its_own() {
    let place = Place::new().await;
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let serve = format!("./attempt serve-port {}", taken.local_addr().unwrap().port());
    let verdict = if lacks_namespaces() { "serve: refused" } else { "serve: worked" };
    let own = try_to("own port", "./attempt serve-port $BEEHIVE_PORT");
    let mut spec = place.shell(&(try_to("serve", &serve) + &own));
    spec.give_own_port().unwrap();
    let output = place.launcher().output(spec, PATIENCE, 4096).await.unwrap();
    assert_has!(output.stdout, verdict, "own port: worked");
}
on_systems!(in_sandbox a_program_reaches_a_server_of_its_own: as_is, unprivileged, without_namespaces);

async fn a_worker_reaches_the_gateway_but_no_model_server_and_not_the_relay() {
    let computer = Computer::blank();
    computer.ok(&["init", "--secrets", "file"]).await;
    let provider = computer.add_fake_runtime().await;
    let keyless = Loopback::start("").await.unwrap();
    let work = computer.path("work");
    std::fs::create_dir(&work).unwrap();
    build_attempt(&work).await;
    computer.ok(&["workspace", "add", "work", "work"]).await;
    computer.start_agent("bee", "fake", &["--workspace", "work", "--permissions", "allow"]).await;
    assert_eq!(computer.ask("bee", "model").await, REPLY);

    let relay = computer.store().settings().unwrap().relay.to_string();
    let servers = [("provider", provider.url()), ("keyless", keyless.url()), ("relay", relay)];
    let mut script = String::new();
    for (name, url) in &servers {
        let port = url.parse::<url::Url>().unwrap().port().unwrap();
        tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        script += &try_to(name, &format!("./attempt tcp {port}"));
    }
    computer.write("work/try.sh", script);
    let tried = computer.ask("bee", "sh sh try.sh").await;
    for (name, _) in servers {
        assert_has!(tried, format!("{name}: {}", verdict_on_tcp(&confinement())));
    }
}
on_systems!(in_sandbox a_worker_reaches_the_gateway_but_no_model_server_and_not_the_relay: as_is, unprivileged, unprivileged_without_namespaces);
