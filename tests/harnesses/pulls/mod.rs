//! From a push to a merged pull request, on a real Gitea. All but `journey` use the fake harness.

mod doctor;
mod following;
mod front;
mod gate;
mod github;
mod journey;
mod kills;
mod tools;

use beehive::model::Key;
use beehive::model::agent::conversation::Conversation;
use beehive::model::buzz::message::Message;
use beehive::provider::loopback::Loopback;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::gitea::Gitea;
use crate::support::{Computer, Member, git};

const REPOSITORY: &str = "repos/operator/shop";
/// The fake harness's step that asks for a pull request.
const OPEN: &str = r#"call buzz open_pull_request {"title": "Mend it", "body": "As asked."}"#;

/// The fake harness's step that commits what `change` does, and pushes.
fn push(change: &str) -> String {
    format!("sh {change} && git add -A && git commit -qm Mend && git push -q")
}

/// The agent `a`, whose workspace is the repository `operator/shop`, in a channel with its owner.
struct Shop {
    computer: Computer,
    gitea: Gitea,
    owner: Member,
    agent: Key,
    channel: Uuid,
    _provider: Loopback,
}

impl Shop {
    /// `flags` are for `workspace add`.
    async fn new(flags: &[&str]) -> Self {
        let (computer, gitea) = tokio::join!(Computer::new(), Gitea::start());
        Self::on(computer, &gitea.url.clone(), gitea, flags).await
    }

    /// The host reaches Gitea at `url`.
    async fn on(computer: Computer, url: &str, gitea: Gitea, flags: &[&str]) -> Self {
        gitea.add_repository("shop", &git::repository(&computer.path("shop"))).await;
        let _provider = equip(&computer, url, &gitea.token, flags).await;
        let choices = ["--workspace", "shop", "--permissions", "allow"];
        let agent = computer.start_agent("a", "fake", &choices).await;
        let owner = computer.owner().await;
        Self { channel: owner.channel(&[agent]).await, computer, gitea, owner, agent, _provider }
    }

    async fn mention(&self, text: &str) -> Message {
        self.owner.post(self.channel, text, &[self.agent]).await
    }

    /// The answer to a further mention in the thread.
    async fn follow_up(&self, first: &Message, text: &str) -> String {
        let mention = self.owner.reply(first.thread(), text, &[self.agent]).await;
        self.owner.answer(&mention).await.text
    }

    /// Has a pull request opened from a new thread. Returns the mention and its answer.
    async fn open(&self, change: &str) -> (Message, String) {
        let mention = self.mention(&format!("{}; {OPEN}; say Done.", push(change))).await;
        let answer = self.owner.answer(&mention).await.text;
        (mention, answer)
    }

    /// Waits for a post of the agent's in the thread that has this text and settles nothing.
    async fn told(&self, first: &Message, text: &str) -> Message {
        let is_it = |post: &Message| {
            let is_news = post.tag_values("news").next().is_some();
            post.root == first.root && is_news && post.text.contains(text)
        };
        self.owner.message(self.channel, is_it).await
    }

    async fn posts(&self, first: &Message, purpose: &str) -> Vec<Message> {
        let mut posts = self.owner.written_by(self.agent, self.channel).await;
        posts.retain(|post| post.root == first.root && post.tag_values("beehive").eq([purpose]));
        posts
    }

    fn conversation(&self, first: &Message) -> Option<Conversation> {
        self.computer.store().conversations_of(self.agent, first.thread()).unwrap().pop()
    }

    async fn get(&self, path: &str) -> Value {
        self.gitea.get(&format!("{REPOSITORY}/{path}")).await
    }

    async fn send(&self, method: &str, path: &str, body: Value) -> Value {
        self.gitea.api(method, &format!("{REPOSITORY}/{path}"), body).await
    }
}

/// Gives a host the forge, the workspace and the runtime `fake`, and has it poll each second.
async fn equip(host: &Computer, url: &str, token: &str, flags: &[&str]) -> Loopback {
    host.run(&["forge", "add", "gitea", "--kind", "gitea", "--url", url], token).await.ok();
    let remote = format!("{url}/operator/shop.git");
    host.ok(&[&["workspace", "add", "shop", &remote], flags].concat()).await;
    host.ok(&["limit", "set", "poll", "1"]).await;
    host.add_fake_runtime().await
}

/// Asks for changes to the pull request 1 of `operator/shop`, with a comment on a file's first line.
async fn review(gitea: &Gitea, token: &str, file: &str, text: &str) {
    let on_a_line = json!({ "path": file, "new_position": 1, "body": "This line." });
    let review = json!({ "event": "REQUEST_CHANGES", "body": text, "comments": [on_a_line] });
    gitea.api_as(token, "POST", &format!("{REPOSITORY}/pulls/1/reviews"), review).await;
}
