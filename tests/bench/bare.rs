//! A real harness with no host: one session, prompted directly.

use std::process::Stdio;

use beehive::acp::{Connection, Incoming};
use serde_json::{Value, json};

use crate::peer::ProcessTree;
use crate::real::Program;

pub struct Bare {
    acp: Connection,
    session: Value,
    _processes: ProcessTree,
}

impl Bare {
    pub async fn start(program: &Program) -> Self {
        let mut command = tokio::process::Command::new(&program.node);
        command.arg(&program.script).env_clear().envs(program.variables.clone());
        command.current_dir(&program.folder).stdin(Stdio::piped()).stderr(Stdio::null());
        let mut processes = ProcessTree::spawn(command.stdout(Stdio::piped()));
        let (input, output) = (processes.0.stdin.take(), processes.0.stdout.take());
        let acp = Connection::new(input.unwrap(), output.unwrap(), None, Default::default());
        let mut bare = Self { acp, session: Value::Null, _processes: processes };
        bare.call("initialize", Connection::initialize_params()).await;
        let opened = bare.call("session/new", json!({ "cwd": program.folder, "mcpServers": [] }));
        bare.session = opened.await["sessionId"].take();
        bare
    }

    /// Returns at the turn's end.
    pub async fn prompt(&mut self, text: &str) {
        let prompt = [json!({ "type": "text", "text": text })];
        self.call("session/prompt", json!({ "sessionId": self.session, "prompt": prompt })).await;
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.acp.call(method, params);
        loop {
            match self.acp.next().await.unwrap().unwrap() {
                Incoming::Answer(_, answer) => return answer.unwrap(),
                other => self.acp.dismiss(other),
            }
        }
    }
}
