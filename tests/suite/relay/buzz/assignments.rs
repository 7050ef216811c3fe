//! Agents start, move and are taken over where one key cannot read another's kind 30078.
//! A real relay cannot be told to hide it.

use std::sync::Arc;

use beehive::model::agent::status::State;
use beehive::model::authority::assignment::Assignment;
use beehive::model::buzz::message::{deletion, kind};
use beehive::relay::embedded::Strictness;
use beehive::relay::{Fence, FenceRecord, LinkState};

use super::*;
use crate::assert_has;
use crate::support::{Computer, Fleet, Member};

const PASSPHRASE: &str = "a throw-away passphrase";

/// The agent `a`, running on `north`, in a channel with its owner.
struct Team {
    fleet: Fleet,
    workspace: Workspace,
    agent: Key,
    channel: Uuid,
}

/// With `refuses` a request for it is closed, and without it comes back empty.
fn hiding(kind: u16, refuses: bool) -> Strictness {
    Strictness { private_kinds: vec![kind], refuses_private: refuses, ..Default::default() }
}

impl Workspace {
    async fn imitate(&self, strictness: Strictness) {
        if let Some((server, _)) = &self.embedded {
            server.imitate(strictness).await;
        }
    }
}

impl Team {
    async fn new(strictness: Strictness) -> Self {
        let workspace = Workspace::new().await;
        workspace.imitate(strictness).await;
        let mut keys = workspace.admin.keys().clone();
        if workspace.embedded.is_none() {
            keys = Keys::generate();
            let tags = [tag("p", [Key::of(&keys).hex()]), tag("role", ["admin"])];
            accepted(&workspace.admin, draft(kind::ADMIT, "").tags(tags)).await;
        }
        let fleet = Fleet::on(Computer::blank(), &workspace.url.to_string(), keys, |_| {}).await;
        for host in &fleet.hosts {
            host.add_practice_runtime().await;
        }
        let agent = fleet.desk.start_agent("a", "practice", &["--host", "north"]).await;
        let channel = fleet.owner.channel(&[agent]).await;
        Self { fleet, workspace, agent, channel }
    }

    /// Has the agent answer once more, which must make `total` posts.
    async fn answers(&self, total: usize) {
        let owner = &self.fleet.owner;
        owner.answer(&owner.post(self.channel, "hello", &[self.agent]).await).await;
        assert_eq!(owner.written_by(self.agent, self.channel).await.len(), total);
    }

    async fn reassign(&self, to: &str) {
        let desk = &self.fleet.desk;
        desk.ok(&["agent", "reassign", "a", "--to", to, "--runtime", "practice"]).await;
        desk.ok(&["agent", "start", "a"]).await;
    }

    /// Leaves both hosts stopped and the relay as 0.1.0 would have, after `north` was lost.
    async fn lose_north_before_the_upgrade(&self) {
        let [north, south] = &self.fleet.hosts;
        north.kill_service().await;
        self.reassign("south").await;
        south.ok(&["service", "stop"]).await;
        for host in [north, south] {
            let key = host.client().local_host().unwrap().key;
            let link = Member::new(&self.workspace.url, host.vault().keys(key).await.unwrap()).link;
            let own = Assignment::of_agent(self.agent).author(key.0);
            let record = link.query(own).await.unwrap().pop().unwrap();
            let earlier = draft(kind::APP_DATA, &record.content).tags(record.tags.clone());
            accepted(&link, earlier).await;
            accepted(&link, deletion(record.id)).await;
            host.store().forget_fact("announced-at").unwrap();
        }
    }
}

async fn returns_as_a_standby(host: &Computer) {
    host.ok(&["service", "start"]).await;
    host.until("a", |detail| detail.summary.state == State::Standby).await;
}

async fn start_move_restore_and_reassign(refuses: bool) {
    let team = Team::new(hiding(kind::APP_DATA, refuses)).await;
    let Fleet { desk, hosts: [north, south], .. } = &team.fleet;
    team.answers(1).await;
    let backup = north.path("north.backup").display().to_string();
    north.run(&["backup", &backup], PASSPHRASE).await.ok();
    desk.ok(&["agent", "move", "a", "--to", "south"]).await;
    team.answers(2).await;

    // The backup still takes itself for the agent's host.
    north.ok(&["service", "stop"]).await;
    let restored = Computer::blank();
    restored.run(&["restore", &backup], PASSPHRASE).await.ok();
    restored.ok(&["service", "start"]).await;
    desk.run(&["agent", "start", "a", "--host", "north"], "").await;
    restored.until("a", |detail| detail.summary.state == State::Standby).await;
    team.answers(3).await;

    south.kill_service().await;
    team.reassign("north").await;
    returns_as_a_standby(south).await;
    team.answers(4).await;
}

#[tokio::test]
async fn one_host_speaks_where_application_data_is_left_out() {
    start_move_restore_and_reassign(false).await;
}

#[tokio::test]
async fn one_host_speaks_where_application_data_is_refused() {
    start_move_restore_and_reassign(true).await;
}

#[tokio::test]
async fn after_an_upgrade_an_earlier_record_silences_a_lost_host_and_is_copied() {
    let team = Team::new(Strictness::default()).await;
    let Fleet { desk, hosts: [north, _], .. } = &team.fleet;
    team.lose_north_before_the_upgrade().await;
    returns_as_a_standby(north).await;
    // Now `south` is the lost one, and only the copy tells the owner of its assignment.
    team.workspace.imitate(hiding(kind::APP_DATA, true)).await;
    team.reassign("north").await;
    team.answers(1).await;
    assert_has!(desk.ok(&["agent", "show", "a"]).await, "north");
}

#[tokio::test]
async fn after_an_upgrade_a_host_copies_its_own_record_where_no_other_can_read_it() {
    let team = Team::new(hiding(kind::APP_DATA, true)).await;
    let Fleet { desk, hosts: [north, south], .. } = &team.fleet;
    team.lose_north_before_the_upgrade().await;
    south.ok(&["service", "start"]).await;
    team.answers(1).await;
    returns_as_a_standby(north).await;
    assert_has!(desk.ok(&["agent", "show", "a"]).await, "south");
}

#[tokio::test]
async fn a_host_publishes_an_assignment_again_that_the_relay_has_lost() {
    let team = Team::new(Strictness::default()).await;
    let north = &team.fleet.hosts[0];
    north.ok(&["service", "stop"]).await;
    let keys = north.vault().keys(north.client().local_host().unwrap().key).await.unwrap();
    let link = Member::new(&team.workspace.url, keys).link;
    let record = link.query(Assignment::of_agent(team.agent)).await.unwrap().pop().unwrap();
    accepted(&link, deletion(record.id)).await;
    north.ok(&["service", "start"]).await;
    team.answers(1).await;
}

#[tokio::test]
async fn a_page_of_other_records_hides_neither_a_links_own_nor_a_newer_one() {
    let workspace = Workspace::new().await;
    let (author, about) = (&workspace.admin, Keys::generate().public_key());
    let now = nostr::Timestamp::now().as_secs();
    let record = |text: &str, age: usize| {
        draft(kind::SHARED_RECORD, text)
            .tags([tag("d", [format!("{about}/{age}")]), nostr::Tag::public_key(about)])
            .custom_created_at((now - age as u64).into())
    };
    let judge = |event: &nostr::Event| match event.content.as_str() {
        "moved" => FenceRecord::Newer,
        "here" => FenceRecord::Own,
        _ => FenceRecord::Other,
    };
    let fenced = || {
        let filter = nostr::Filter::new().kind(kind::SHARED_RECORD.into()).pubkey(about);
        let fence = Fence { filter, judge: Arc::new(judge), on_missing: Arc::new(|| ()) };
        Link::open_fenced(workspace.url.clone(), author.keys().clone(), None, fence)
    };
    accepted(author, record("here", Link::PAGE + 1)).await;
    for age in 1..=Link::PAGE {
        accepted(author, record("noise", age)).await;
    }
    let link = fenced();
    link.ready().await.unwrap();

    // It still listens. And a copy of its own record on the first page does not end the reading.
    accepted(author, record("here", 0)).await;
    let mut state = link.state();
    accepted(author, record("moved", Link::PAGE + 2)).await;
    crate::relay::soon(state.wait_for(|it| matches!(it, LinkState::Down(_)))).await.unwrap();
    assert_has!(fenced().ready().await.unwrap_err(), "no longer speaks");
}
