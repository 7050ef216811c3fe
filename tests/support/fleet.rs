//! An owner and two hosts, as separate processes and folders that share only a relay.

use beehive::model::Key;
use beehive::model::buzz::message::kind;
use beehive::relay::embedded::{Server, Strictness};
use nostr::{Keys, ToBech32};

use super::{Computer, Member};

pub struct Fleet {
    /// The owner's computer, which is no host.
    pub desk: Computer,
    /// Called `north` and `south`.
    pub hosts: [Computer; 2],
    pub keys: Keys,
    pub owner: Member,
    _embedded: Option<Server>,
}

impl Fleet {
    /// `equip` is given each host before its service starts. The relay shows application data
    /// only to its author, so that nothing comes to depend on more.
    pub async fn new(equip: impl Fn(&mut Computer)) -> Self {
        let desk = Computer::blank();
        let relay =
            Server::start(([127, 0, 0, 1], 0).into(), &desk.path("relay.db")).await.unwrap();
        relay
            .imitate(Strictness { private_kinds: vec![kind::APP_DATA], ..Default::default() })
            .await;
        let fleet = Self::on(desk, &relay.url().to_string(), Keys::generate(), equip).await;
        Self { _embedded: Some(relay), ..fleet }
    }

    /// On a relay that admits the owner, who can admit the hosts.
    pub async fn on(desk: Computer, url: &str, keys: Keys, equip: impl Fn(&mut Computer)) -> Self {
        desk.login(&keys, url).await;
        let mut hosts = [Computer::blank(), Computer::blank()];
        for (host, name) in hosts.iter_mut().zip(["north", "south"]) {
            let settings = host
                .init(&["--name", name, "--owner", &Key::of(&keys).to_string(), "--relay", url])
                .await;
            equip(host);
            let command: Vec<_> =
                settings["pairing"].as_str().unwrap().split(' ').skip(1).collect();
            let pairing = desk.json(&command);
            // The pairing command asks until the host, which it has just admitted, answers.
            let (paired, _) = tokio::join!(pairing, host.ok(&["service", "start"]));
            assert_eq!(paired["name"], name);
        }
        super::soon("both hosts", async {
            while desk.ok(&["host", "list"]).await.matches("online").count() < 2 {}
        })
        .await;
        Self {
            owner: Member::new(&url.parse().unwrap(), keys.clone()),
            desk,
            hosts,
            keys,
            _embedded: None,
        }
    }
}

impl Computer {
    pub async fn login(&self, keys: &Keys, relay: &str) {
        let pasted = format!(" {}\r\n", keys.secret_key().to_bech32().unwrap());
        self.run(&["login", "--secrets", "file", "--relay", relay], &pasted).await.ok();
    }
}
