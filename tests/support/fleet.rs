//! An owner and two hosts, as separate processes and folders that share only a relay.

use beehive::model::Key;
use beehive::relay::embedded::Server;
use nostr::{Keys, ToBech32};

use super::{Computer, Member};

pub struct Fleet {
    /// The owner's computer, which is no host.
    pub desk: Computer,
    /// Called `north` and `south`.
    pub hosts: [Computer; 2],
    pub keys: Keys,
    pub owner: Member,
    pub relay: Server,
}

impl Fleet {
    /// `equip` is given each host before its service starts.
    pub async fn new(equip: impl Fn(&mut Computer)) -> Self {
        let (desk, keys) = (Computer::blank(), Keys::generate());
        let relay =
            Server::start(([127, 0, 0, 1], 0).into(), &desk.path("relay.db")).await.unwrap();
        let url = relay.url().to_string();
        desk.login(&keys, &url).await;
        let mut hosts = [Computer::blank(), Computer::blank()];
        for (host, name) in hosts.iter_mut().zip(["north", "south"]) {
            let settings = host
                .init(&["--name", name, "--owner", &Key::of(&keys).to_string(), "--relay", &url])
                .await;
            equip(host);
            host.ok(&["service", "start"]).await;
            let command: Vec<_> =
                settings["pairing"].as_str().unwrap().split(' ').skip(1).collect();
            assert_eq!(desk.json(&command).await["inventory"]["name"], name);
        }
        Self { owner: Member::new(relay.url(), keys.clone()), desk, hosts, keys, relay }
    }
}

impl Computer {
    pub async fn login(&self, keys: &Keys, relay: &str) {
        let pasted = format!(" {}\r\n", keys.secret_key().to_bech32().unwrap());
        self.run(&["login", "--secrets", "file", "--relay", relay], &pasted).await.ok();
    }
}
