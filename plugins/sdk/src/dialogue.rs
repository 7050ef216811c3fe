//! The opening of a session, written as if it ran once from top to bottom.

use crate::turn::{asks_for_sign_in, error_words};
use crate::{
    Call, Cause, Evidence, Exchange, Json, Launch, Opening, Refusal, Report, ToolServer, json,
    parse,
};

/// The calls between the host's `initialize` and the first prompt.
///
/// A contract keeps no state, so [`crate::Contract::open`] is run again after each answer.
/// A call that has been answered returns its answer; the first that has not returns
/// [`Pause::Call`], which `?` hands to the host.
pub struct Dialogue<'a> {
    launch: &'a Launch,
    opening: Opening,
    hello: Json,
    answered: std::vec::IntoIter<Exchange>,
}

/// Why [`crate::Contract::open`] returned early.
#[derive(Debug)]
pub enum Pause {
    Call(Call),
    Refuse(Refusal),
}

impl From<Refusal> for Pause {
    fn from(refusal: Refusal) -> Self {
        Self::Refuse(refusal)
    }
}

pub struct Session {
    pub id: String,
    /// What the harness said as it opened the session, or after the last option that was set.
    pub report: Report,
}

impl<'a> Dialogue<'a> {
    pub(crate) fn new(launch: &'a Launch, opening: Opening, so_far: Vec<Exchange>) -> Self {
        let mut answered = so_far.into_iter();
        let hello = answered
            .next()
            .and_then(|first| first.answer.ok())
            .map(|text| parse(&text))
            .unwrap_or_default();
        Self { launch, opening, hello, answered }
    }

    /// The result of `initialize`.
    pub fn hello(&self) -> &Json {
        &self.hello
    }

    pub fn is_load(&self) -> bool {
        matches!(self.opening, Opening::Load(_))
    }

    /// Refuses a program whose `agentInfo.name` is not this one.
    pub fn expect_agent(&self, name: &str) -> Result<(), Refusal> {
        match self.hello["agentInfo"]["name"].as_str() {
            Some(said) if said == name => Ok(()),
            Some(said) => Err(Refusal::new(
                Cause::WrongHarness,
                format!("the program says it is {said}, not {name}"),
            )),
            None => Err(Refusal::new(
                Cause::WrongHarness,
                format!("the program does not say that it is {name}"),
            )),
        }
    }

    /// Refuses a program that does not advertise [`system_prompt`], as it would ignore one in silence.
    pub fn expect_system_prompt(&self) -> Result<(), Refusal> {
        if self.hello["agentCapabilities"]["sessionCapabilities"]["systemPrompt"].is_object() {
            return Ok(());
        }
        Err(Refusal::new(
            Cause::ProfileRejected,
            "this version of the harness takes no system prompt",
        ))
    }

    /// Sends `session/new` or `session/load`, as the host asked, with the workspace and the
    /// run's tool servers. The fields of `extra` are added, or take the place of those.
    pub fn open(&mut self, extra: Json) -> Result<Session, Pause> {
        let tools: Vec<_> = self.launch.tools.iter().map(ToolServer::to_acp).collect();
        let mut params = json!({ "cwd": self.launch.workspace, "mcpServers": tools });
        for (key, value) in extra.as_object().into_iter().flatten() {
            params[key] = value.clone();
        }
        let (id, answer) = match self.opening.clone() {
            Opening::New => {
                let answer = self.call("session/new", params)?;
                let id = answer["sessionId"]
                    .as_str()
                    .ok_or_else(|| Refusal::unsupported("the session has no id"))?;
                (id.into(), answer)
            }
            Opening::Load(id) if self.hello["agentCapabilities"]["loadSession"] == true => {
                params["sessionId"] = id.as_str().into();
                (id, self.call("session/load", params)?)
            }
            Opening::Load(_) => {
                return Err(Refusal::unsupported("the harness cannot load a session").into());
            }
        };
        Ok(Session { id, report: Report::read(&answer) })
    }

    /// Sets a config option, and reads the session's report again from the answer.
    /// `cause` is that of the refusal, should the harness answer with an error.
    pub fn set_option(
        &mut self,
        session: &mut Session,
        id: &str,
        value: &str,
        cause: Cause,
    ) -> Result<(), Pause> {
        let params = json!({ "sessionId": session.id, "configId": id, "value": value });
        let answer = self.try_call("session/set_config_option", params)?;
        let refusal = |error| {
            Refusal::new(
                cause,
                format!("the harness refused the {id} {value}: {}", error_words(&error)),
            )
        };
        session.report = Report::read(&answer.map_err(refusal)?);
        Ok(())
    }

    /// Names the session, which keeps some harnesses from asking a model for a name.
    pub fn set_title(&mut self, session: &Session) -> Result<(), Pause> {
        self.call("session/set_title", json!({ "sessionId": session.id, "title": "Beehive" }))
            .map(drop)
    }

    /// The result of a call. An error refuses the session.
    pub fn call(&mut self, method: &str, params: Json) -> Result<Json, Pause> {
        self.call_or(Cause::Unsupported, method, params)
    }

    /// As [`Self::call`], with the cause of that refusal.
    pub fn call_or(&mut self, cause: Cause, method: &str, params: Json) -> Result<Json, Pause> {
        self.try_call(method, params)?.map_err(|error| {
            let cause = if asks_for_sign_in(&error) { Cause::NeedsSignIn } else { cause };
            Refusal::new(cause, format!("the harness refused {method}: {}", error_words(&error)))
                .into()
        })
    }

    /// The JSON-RPC `result` or `error` of a call.
    pub fn try_call(&mut self, method: &str, params: Json) -> Result<Result<Json, Json>, Pause> {
        match self.answered.next() {
            Some(Exchange { answer, .. }) => {
                Ok(answer.as_deref().map(parse).map_err(|error| parse(error)))
            }
            None => Err(Pause::Call(Call { method: method.into(), params: params.to_string() })),
        }
    }

    /// Ends the dialogue with a report in the selection's spelling, unless it names another model or effort.
    pub fn ready(&self, session: &str, report: Report) -> Result<Evidence, Pause> {
        report.check(self.launch)?;
        Ok(Evidence {
            session: session.into(),
            model: report.model,
            // A harness's name for its own default is no effort of ours.
            effort: report.effort.filter(|_| self.launch.effort.is_some()),
            version: self.hello["agentInfo"]["version"].as_str().unwrap_or("unknown").into(),
        })
    }
}

/// The field that appends to a harness's system prompt, for [`Dialogue::open`]. Empty for an empty text.
pub fn system_prompt(text: &str) -> Json {
    if text.is_empty() {
        return json!({});
    }
    json!({ "systemPrompt": { "mode": "append", "content": [{ "type": "text", "text": text }] } })
}

impl ToolServer {
    /// An entry of `mcpServers`.
    pub fn to_acp(&self) -> Json {
        let env: Vec<_> =
            self.env.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect();
        json!({ "name": self.name, "command": self.command, "args": self.args, "env": env })
    }
}
