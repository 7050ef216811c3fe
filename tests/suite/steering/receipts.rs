//! The host's receipts, through a relay that refuses some of them.

use std::net::SocketAddr;

use beehive::model::authority::command::Receipt;
use beehive::model::slot::SlotEffect;
use beehive::model::{Error, Key};
use beehive::relay::embedded::{Options, Server};
use futures_util::{SinkExt, StreamExt};
use nostr::{ClientMessage, JsonUtil, Keys};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::Message;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::guards::receipt;
use crate::support::{Computer, Member, soon};

/// Whose wraps the relay refuses, and how many it has refused.
#[derive(Default)]
struct Block {
    recipient: Option<Key>,
    refused: usize,
}

/// Passes one client's frames on to `relay`, but refuses the events for the blocked key.
async fn filter(client: TcpStream, relay: SocketAddr, block: watch::Sender<Block>) -> Option<()> {
    let mut client = tokio_tungstenite::accept_async(client).await.ok()?;
    let (mut relay, _) = tokio_tungstenite::connect_async(format!("ws://{relay}")).await.ok()?;
    loop {
        let frame = tokio::select! {
            frame = client.next() => frame?.ok()?,
            frame = relay.next() => {
                client.send(frame?.ok()?).await.ok()?;
                continue;
            }
        };
        let blocked = block.borrow().recipient;
        match ClientMessage::from_json(frame.to_text().unwrap_or_default()) {
            Ok(ClientMessage::Event(event))
                if event.tags.public_keys().any(|key| Some(Key(*key)) == blocked) =>
            {
                let refusal = json!(["OK", event.id, false, "blocked: not to this key"]);
                client.send(Message::text(refusal.to_string())).await.ok()?;
                block.send_modify(|block| block.refused += 1);
            }
            _ => relay.send(frame).await.ok()?,
        }
    }
}

#[tokio::test]
async fn receipts_that_the_relay_refuses_hold_up_no_later_one_and_are_sent_once_it_relents() {
    let host = Computer::blank();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    let options = Options { url: Some(url.parse().unwrap()), admin: None };
    let relay = Server::start_with(([127, 0, 0, 1], 0).into(), &host.path("relay.db"), options)
        .await
        .unwrap();
    let [owner, peer] = [(); 2].map(|()| Keys::generate());
    let block = watch::Sender::new(Block { recipient: Some(Key::of(&peer)), refused: 0 });
    let _filtering = AbortOnDropHandle::new(tokio::spawn({
        let address = relay.address();
        let block = block.clone();
        async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(filter(client, address, block.clone()));
            }
        }
    }));
    host.init(&["--owner", &Key::of(&owner).to_string(), "--relay", &url]).await;
    let store = host.store();
    let host_key = store.settings().unwrap().host.unwrap().key;
    let owe = |to: &Keys| {
        let result = Err(Error::system("it failed"));
        let receipt = Receipt { operation: Uuid::new_v4(), agent: host_key, result };
        let effect = SlotEffect::Receipt(receipt.clone(), Some(Key::of(to)));
        store.commit_step(None, &[effect], |_| None).unwrap();
        receipt
    };
    let refused = [owe(&peer), owe(&peer)];
    let later = owe(&owner);

    host.ok(&["service", "start"]).await;
    let [owner, peer] = [owner, peer].map(|keys| Member::new(&url.parse().unwrap(), keys));
    assert_eq!(receipt(&owner, host_key, later.operation).await, later);
    let mut refusals = block.subscribe();
    soon("a second refusal of each", refusals.wait_for(|block| block.refused >= 4)).await.unwrap();

    block.send_replace(Block::default());
    for owed in refused {
        assert_eq!(receipt(&peer, host_key, owed.operation).await, owed);
    }
}
