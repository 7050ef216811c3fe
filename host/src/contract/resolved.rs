//! One harness, and the calls to the contract that knows it.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use super::bindings::{self, DETAIL_LIMIT, pieces};
use super::grant::{self, VALUE_LIMIT, fault};
use super::{
    Availability, Contract, EndedTurn, Exchange, Found, Harness, Launch, Opening, Outcome, Plan,
    Step, Value,
};
use crate::model::catalog::definition::Definition;
use crate::model::text::{line, plain, quoted};
use crate::model::{Digest, Error, Name, Result};

/// Calls that may open one session, `initialize` included.
const EXCHANGE_LIMIT: usize = 32;
/// Characters in a session id, or a reported model, effort or version.
const EVIDENCE_LIMIT: usize = 256;

/// A harness as one contract offers it. Whoever holds an offer keeps that
/// contract, whatever is installed or removed meanwhile.
///
/// A call's error is `Invalid` when the contract is at fault, and otherwise its refusal.
#[derive(Clone)]
pub struct ResolvedHarness {
    pub harness: Harness,
    /// Set for a custom harness.
    pub definition: Option<Definition>,
    contract: Arc<Contract>,
}

impl Contract {
    /// Its harness or template of this id.
    pub fn resolve(self: &Arc<Self>, id: &str) -> Option<ResolvedHarness> {
        let harness = self.harnesses.iter().find(|harness| harness.id.eq_ignore_ascii_case(id))?;
        Some(ResolvedHarness { harness: harness.clone(), definition: None, contract: self.clone() })
    }
}

impl ResolvedHarness {
    pub fn digest(&self) -> &Digest {
        &self.contract.digest
    }

    pub fn plugin(&self) -> &Name {
        &self.contract.name
    }

    /// The definition as a contract sees it: without the variables' values.
    pub fn wit_definition(&self) -> Option<bindings::Definition> {
        self.definition.as_ref().map(Into::into)
    }

    /// The custom harness that this template makes of `definition`.
    pub async fn define(&self, definition: &Definition) -> Result<Self> {
        let given = bindings::Definition { contract: self.harness.id.clone(), ..definition.into() };
        let call =
            self.contract.code.call(async |guest, store| guest.call_define(store, &given).await);
        let mut harness = self.blame("define", call.await)??;
        super::declaration::check(&harness)?;
        self.blame("define", grant::check_defined(&self.harness, &given, &harness))?;
        harness.install_hint = line(&definition.install_hint, DETAIL_LIMIT);
        harness.install_url = plain(&definition.install_url);
        let definition = Definition { contract: given.contract, ..definition.clone() };
        Ok(Self { harness, definition: Some(definition), contract: self.contract.clone() })
    }

    pub async fn assess(&self, programs: &[Found]) -> Result<Availability> {
        let id =
            self.definition.as_ref().map_or(&self.harness.id, |definition| &definition.contract);
        let call = self
            .contract
            .code
            .call(async |guest, store| guest.call_assess(store, id, programs).await);
        let Availability { state, version, detail } = self.blame("assess", call.await)?;
        let version = version.map(|version| line(&version, EVIDENCE_LIMIT));
        Ok(Availability { state, version, detail: line(&detail, DETAIL_LIMIT) })
    }

    pub async fn plan(&self, launch: &Launch) -> Result<Plan> {
        let call = self
            .contract
            .code
            .call(async |guest, store| guest.call_plan_launch(store, launch).await);
        let plan = self.blame("plan-launch", call.await)??;
        self.blame("plan-launch", grant::check_plan(&self.harness, &plan))?;
        Ok(plan)
    }

    pub async fn next_step(
        &self,
        launch: &Launch,
        opening: &Opening,
        so_far: &[Exchange],
    ) -> Result<Step> {
        let code = &self.contract.code;
        let call = code
            .call(async |guest, store| guest.call_next_step(store, launch, opening, so_far).await);
        let step = self.blame("next-step", call.await)??;
        let checked = match &step {
            Step::Call(_) if so_far.len() >= EXCHANGE_LIMIT => {
                Err(fault(format!("has no session after {EXCHANGE_LIMIT} calls")))
            }
            Step::Call(call) => grant::check_call(&self.harness, call),
            // Evidence is compared and sent back, so it is never trimmed into shape.
            Step::Ready(evidence) => {
                let texts = [&evidence.session, &evidence.version].into_iter();
                let mut texts = texts.chain(&evidence.model).chain(&evidence.effort);
                match texts.find(|text| {
                    text.len() > EVIDENCE_LIMIT || plain(text) != **text || text.contains('\n')
                }) {
                    Some(text) => Err(fault(format!(
                        "reports {}, which is no short plain line",
                        quoted(text)
                    ))),
                    None if evidence.session.is_empty() => {
                        Err(fault("is ready without a session".into()))
                    }
                    None => Ok(()),
                }
            }
        };
        self.blame("next-step", checked.map(|()| step))
    }

    pub async fn watch(&self, launch: &Launch, update: &str) -> Result<()> {
        let update = update.to_owned();
        let call = self
            .contract
            .code
            .call(async |guest, store| guest.call_watch(store, launch, &update).await);
        Ok(self.blame("watch", call.await)??)
    }

    pub async fn judge(&self, launch: &Launch, turn: &EndedTurn) -> Result<Outcome> {
        let call = self
            .contract
            .code
            .call(async |guest, store| guest.call_judge(store, launch, turn).await);
        Ok(match self.blame("judge", call.await)? {
            Outcome::Reply(text) => Outcome::Reply(plain(&text)),
            Outcome::NeedsSignIn => Outcome::NeedsSignIn,
            Outcome::OutOfQuota(until) => {
                Outcome::OutOfQuota(until.map(|until| line(&until, DETAIL_LIMIT)))
            }
            Outcome::Retry(why) => Outcome::Retry(line(&why, DETAIL_LIMIT)),
            Outcome::Failed(why) => Outcome::Failed(line(&why, DETAIL_LIMIT)),
        })
    }

    /// The plan's variables with their real values. What fills a placeholder is not read again.
    pub fn environment(
        &self,
        plan: &Plan,
        token: Option<&SecretString>,
    ) -> Result<Vec<(String, SecretString)>> {
        let mut environment = Vec::new();
        for (name, value) in &plan.env {
            let mut filled = String::new();
            for (piece, placeholder) in pieces(self.unfilled(value, token)?) {
                let placeholder = placeholder.filter(|_| matches!(value, Value::Defined(_)));
                filled += match plan
                    .placeholders
                    .iter()
                    .find(|(name, _)| Some(name.as_str()) == placeholder)
                {
                    Some((_, value)) => self.unfilled(value, token)?,
                    None => piece,
                };
                if name.len() + 1 + filled.len() > VALUE_LIMIT {
                    let message =
                        format!("the variable `{name}` would be over {VALUE_LIMIT} bytes");
                    return Err(Error::invalid(
                        message,
                        "shorten the profile or the workspace's instruction files",
                    ));
                }
            }
            if filled.contains('\0') {
                return self.blame("plan-launch", Err(fault(format!("puts a NUL in `{name}`"))));
            }
            environment.push((name.clone(), filled.into()));
        }
        Ok(environment)
    }

    fn unfilled<'a>(
        &'a self,
        value: &'a Value,
        token: Option<&'a SecretString>,
    ) -> Result<&'a str> {
        let text = match value {
            Value::Text(text) => Ok(text.as_str()),
            Value::GatewayToken => token
                .map(ExposeSecret::expose_secret)
                .ok_or_else(|| fault("asks for a token with no gateway".into())),
            Value::Defined(name) => (self.definition.as_ref())
                .and_then(|definition| definition.env.get(name).map(String::as_str))
                .ok_or_else(|| fault(format!("asks for {}, which is not defined", quoted(name)))),
        };
        self.blame("plan-launch", text)
    }

    /// Names the culprit of a failure that is no refusal of the contract's own.
    fn blame<T>(&self, function: &str, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            let (plugin, digest) = (self.plugin(), self.digest().short());
            Error {
                message: format!(
                    "`{function}` of the plugin `{plugin}` ({digest}) {}",
                    error.message
                ),
                ..error
            }
        })
    }
}
