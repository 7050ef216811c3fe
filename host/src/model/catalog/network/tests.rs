use super::NonPublic::*;
use super::RefusalReason::{NotListed, NotPublic, Off};
use super::*;

const OWN: &str = "203.0.113.1";
const PUBLIC: &str = "203.0.113.2";

fn rule(text: &str) -> HostRule {
    text.parse().unwrap()
}

fn agent() -> Key {
    Key::of(&nostr::Keys::generate())
}

fn allowed(text: &str, addresses: &[&str]) -> Result<AllowedHost> {
    let addresses: Vec<_> = addresses.iter().map(|it| it.parse().unwrap()).collect();
    AllowedHost::new(rule(text), &addresses, &[OWN.parse().unwrap()])
}

/// Both decisions, for `HOST:PORT` when it resolves to `address`.
fn judge(policy: &NetworkPolicy, asked: &str, address: &str) -> Result<(), RefusalReason> {
    let HostRule { host, port } = rule(asked);
    let destination = Destination { host, port: port.unwrap() };
    policy.judge_name(&destination)?;
    policy.judge_address(&destination, address.parse().unwrap(), &[OWN.parse().unwrap()])
}

fn policy(mode: NetworkMode, hosts: &[(&str, &[&str])]) -> NetworkPolicy {
    let allowed = hosts.iter().map(|(host, at)| allowed(host, at).unwrap()).collect();
    let host = NetworkRules { mode: Some(mode), allowed };
    NetworkSettings { host, ..Default::default() }.policy(agent(), None, &[])
}

#[test]
fn no_name_leads_to_an_address_that_is_not_public() {
    let kinds = [
        (Loopback, "127.0.0.1 127.255.0.9 ::1"),
        (Own, OWN),
        (Private, "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 100.127.0.1"),
        (Private, "198.18.0.1 fc00::1 fd12::1 fec0::1"),
        (LinkLocal, "169.254.0.1 fe80::1"),
        (Metadata, "169.254.169.254 168.63.129.16 100.100.100.200 192.0.0.192 fd00:ec2::254"),
        (Reserved, "0.0.0.0 0.1.2.3 224.0.0.1 240.0.0.1 255.255.255.255 :: ff02::1 100::1"),
        (Ipv4InsideIpv6, "::ffff:127.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::169.254.169.254"),
        (Ipv4InsideIpv6, "64:ff9b:1::1 2002:7f00:1:: 2001:0:1::1 2001:db8::5efe:10.0.0.1"),
    ];
    for mode in [NetworkMode::Listed, NetworkMode::Public] {
        let policy = policy(mode, &[("a.example", &[PUBLIC])]);
        for (kind, addresses) in kinds {
            for address in addresses.split(' ') {
                assert_eq!(
                    judge(&policy, "a.example:80", address),
                    Err(NotPublic(kind)),
                    "{address}"
                );
            }
        }
        for address in [PUBLIC, "172.32.0.1", "100.128.0.1", "223.255.0.1", "2001:db8::1"] {
            assert_eq!(judge(&policy, "a.example:80", address), Ok(()), "{address}");
        }
    }
}

#[test]
fn an_ipv6_neighbour_is_private() {
    let own = ["2001:db8:0:1::5".parse().unwrap()];
    let kinds = ["2001:db8:0:1::5", "2001:db8:0:1::1", "2001:db8:0:2::1"]
        .map(|address| NonPublic::of(address.parse().unwrap(), &own));
    assert_eq!(kinds, [Some(Own), Some(Private), None]);
}

#[test]
fn the_mode_decides_on_a_name() {
    let hosts: [(&str, &[&str]); 2] = [("a.example", &[]), ("b.example:443", &[])];
    let asked = ["A.Example.:8080", "b.example:443", "b.example:22", "x.a.example:443"];
    for (mode, verdicts) in [
        (NetworkMode::Listed, [Ok(()), Ok(()), Err(NotListed), Err(NotListed)]),
        (NetworkMode::Public, [Ok(()); 4]),
        (NetworkMode::None, [Err(Off); 4]),
    ] {
        assert_eq!(asked.map(|it| judge(&policy(mode, &hosts), it, PUBLIC)), verdicts);
    }
    let public = policy(NetworkMode::Public, &[]);
    for (name, kind) in [
        ("0x7f.1:80", Loopback),
        ("2130706433:80", Loopback),
        ("a.localhost:80", Loopback),
        ("wiki:80", Private),
        ("metadata.cloud.internal:80", Private),
    ] {
        assert_eq!(judge(&public, name, PUBLIC), Err(NotPublic(kind)), "{name}");
    }
}

#[test]
fn the_operator_opens_that_very_host() {
    let hosts: [(&str, &[&str]); 4] = [
        ("db.example", &["10.0.0.5"]),
        ("localhost:5432", &[]),
        ("10.0.0.9:80", &[]),
        ("mixed.example", &[PUBLIC, "10.0.0.5"]),
    ];
    let open = policy(NetworkMode::Public, &hosts);
    for (asked, address, verdict) in [
        ("db.example:1", "10.0.0.6", Ok(())),
        ("db.example:1", "127.0.0.1", Err(NotPublic(Loopback))),
        ("db.example:80", "169.254.169.254", Err(NotPublic(Metadata))),
        ("other.example:1", "10.0.0.5", Err(NotPublic(Private))),
        ("mixed.example:1", "10.0.0.5", Err(NotPublic(Private))),
        ("localhost:5432", "::1", Ok(())),
        ("localhost:5433", "::1", Err(NotPublic(Loopback))),
        ("other.example:80", "10.0.0.9", Ok(())),
        ("10.0.0.9:81", "10.0.0.9", Err(NotPublic(Private))),
    ] {
        assert_eq!(judge(&open, asked, address), verdict, "{asked} at {address}");
    }
    assert!(open.local_ports().keys().eq(&[5432]));
    assert!(policy(NetworkMode::None, &hosts).local_ports().is_empty());
    for (host, at) in [("localhost", &[][..]), ("me.example", &["127.0.0.1"]), ("5432", &[])] {
        assert!(allowed(host, at).is_err(), "{host}");
    }
}

#[test]
fn a_workspace_and_an_agent_add_to_the_host_and_to_nobody_else() {
    let me = agent();
    let site: Name = "site".parse().unwrap();
    let mut settings = NetworkSettings::default();
    settings.rules_mut(Some(&site)).allow(allowed("site.example", &[]).unwrap()).unwrap();
    settings.allow_for(me, rule("mine.example"));
    let reached = |settings: &NetworkSettings, agent, workspace| {
        let learnt = [ListEntry::public(rule("model.example"), ListSource::SignIn)];
        let policy = settings.policy(agent, workspace, &learnt);
        ["site.example:1", "mine.example:1", "model.example:1"]
            .map(|asked| judge(&policy, asked, PUBLIC).is_ok())
    };
    assert_eq!(reached(&settings, me, None), [false, true, true]);
    assert_eq!(reached(&settings, agent(), Some(&site)), [true, false, true]);
    let mine = settings.policy(me, None, &[]);
    assert_eq!(judge(&mine, "mine.example:1", "10.0.0.1"), Err(NotPublic(Private)));

    settings.host.mode = Some(NetworkMode::None);
    assert_eq!(reached(&settings, me, Some(&site)), [false, false, true]);
    settings.rules_mut(Some(&site)).mode = Some(NetworkMode::Listed);
    assert_eq!(reached(&settings, me, Some(&site)), [true, true, true]);
    assert_eq!(settings.remove(None, &rule("mine.example")), [rule("mine.example")]);
    assert_eq!(reached(&settings, me, Some(&site)), [true, false, true]);
}

#[test]
fn every_list_is_bounded() {
    for (limit, host) in [(ALLOWED_LIMIT, "a.example"), (LOCAL_LIMIT, "localhost")] {
        let mut rules = NetworkRules::default();
        let mut allow = |port| rules.allow(allowed(&format!("{host}:{port}"), &[]).unwrap());
        assert!((1..=limit).all(|port| allow(port).is_ok()));
        assert!(allow(limit + 1).is_err() && allow(1).is_ok());
    }
    let me = agent();
    let mut settings = NetworkSettings::default();
    (0..=ALLOWED_LIMIT).for_each(|it| settings.allow_for(me, rule(&format!("h{it}.example"))));
    assert_eq!(settings.agents[&me].len(), ALLOWED_LIMIT);
    assert_eq!(settings.agents[&me][0], rule("h1.example"));
}

#[test]
fn a_host_is_read_as_people_type_it() {
    for (typed, clean) in [
        (" 'Example.COM.' ", "example.com"),
        ("<https://example.com/a?b=http://c>", "example.com"),
        ("https://example.com:443", "example.com:443"),
        ("example.com/path", "example.com"),
        ("postgres://me:secret@LOCALHOST:5432/db", "localhost:5432"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("2001:DB8::1", "[2001:db8::1]"),
        ("[::1]:80", "[::1]:80"),
    ] {
        assert_eq!(rule(typed).to_string(), clean);
    }
    let long = "a.".repeat(127) + "a";
    for bad in [
        "",
        "*.example.com",
        "a b",
        "a\nb",
        "a..b",
        "-a",
        "a:0",
        "a:65536",
        "10.0.0.0/8",
        "a$b",
        &long,
    ] {
        assert!(bad.parse::<HostRule>().is_err(), "{bad:?}");
    }
    assert!(!"me:secret@a b".parse::<HostRule>().unwrap_err().message.contains("secret"));
}
