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
    /// Set when the harness answered `initialize` with an error.
    hello_error: Option<Json>,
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

/// A session that [`Dialogue::open`] has opened or loaded.
pub struct Session {
    pub id: String,
    /// What the harness said as it opened the session, or after the last option that was set.
    pub report: Report,
}

impl<'a> Dialogue<'a> {
    pub(crate) fn new(launch: &'a Launch, opening: Opening, so_far: Vec<Exchange>) -> Self {
        let mut answered = so_far.into_iter();
        let (hello, hello_error) = match answered.next().map(|first| first.answer) {
            Some(Ok(result)) => (parse(&result), None),
            Some(Err(error)) => (Json::Null, Some(parse(&error))),
            None => (Json::Null, None),
        };
        Self { launch, opening, hello, hello_error, answered }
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
        self.expect_hello()?;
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
        self.expect_hello()?;
        if self.hello["agentCapabilities"]["sessionCapabilities"]["systemPrompt"].is_object() {
            return Ok(());
        }
        Err(Refusal::new(
            Cause::ProfileRejected,
            "this version of the harness takes no system prompt",
        ))
    }

    /// An error from `initialize` says nothing about which program this is, or what it can do.
    fn expect_hello(&self) -> Result<(), Refusal> {
        let refusal = |error| Err(refusal_for(Cause::Unsupported, "initialize", error));
        self.hello_error.as_ref().map_or(Ok(()), refusal)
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
    /// An error refuses the session, as in [`Self::call_or`].
    pub fn set_option(
        &mut self,
        session: &mut Session,
        id: &str,
        value: &str,
        cause: Cause,
    ) -> Result<(), Pause> {
        let params = json!({ "sessionId": session.id, "configId": id, "value": value });
        let answer = self.try_call("session/set_config_option", params)?;
        let refusal = |error| refusal_for(cause, &format!("the {id} {value}"), &error);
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

    /// As [`Self::call`], with the cause of that refusal. [`Cause::WrongModel`] and
    /// [`Cause::WrongEffort`] give it only their hint: those causes end an agent's run, and
    /// are kept for what a harness reports, since an error may not recur.
    pub fn call_or(&mut self, cause: Cause, method: &str, params: Json) -> Result<Json, Pause> {
        self.try_call(method, params)?.map_err(|error| refusal_for(cause, method, &error).into())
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
            // When no effort was chosen, the harness's name for its default is left out.
            effort: report.effort.filter(|_| self.launch.effort.is_some()),
            version: self.hello["agentInfo"]["version"].as_str().unwrap_or("unknown").into(),
        })
    }
}

/// The refusal for a JSON-RPC `error` in answer to `what`.
fn refusal_for(cause: Cause, what: &str, error: &Json) -> Refusal {
    let detail = format!("the harness refused {what}: {}", error_words(error));
    match cause {
        _ if asks_for_sign_in(error) => Refusal::new(Cause::NeedsSignIn, detail),
        Cause::WrongModel | Cause::WrongEffort => {
            let Refusal { detail, hint, .. } = Refusal::new(cause, detail);
            Refusal::unsupported(detail).hint(format!("try again, and if it lasts, {hint}"))
        }
        _ => Refusal::new(cause, detail),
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
