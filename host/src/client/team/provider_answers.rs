//! Answers the questions of a provider's set-up from a plan.

use oauth2::AuthorizationCode;
use secrecy::{ExposeSecret, SecretString};

use super::secrets::{PlanSecrets, secret_id};
use crate::client::operator::{CredentialMethod, KeyKind, ProviderQuestions, ProviderSetupStage};
use crate::model::catalog::header::{HeaderName, WORKSPACE_HEADER};
use crate::model::catalog::provider::Provider;
use crate::model::{Error, Name};
use crate::provider::sign_in::SignIn;

/// Leaves only a sign-in in the browser to the face.
pub(super) struct PlannedAnswers<'a, Q> {
    pub provider: &'a Name,
    pub secrets: &'a PlanSecrets,
    pub face: &'a mut Q,
}

/// Why a provider's set-up ended early.
pub(super) enum SetupHalt<H> {
    Failed(Error),
    OfFace(H),
}

impl<H> From<Error> for SetupHalt<H> {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl<H: From<Error>> SetupHalt<H> {
    pub(super) fn for_face(self, explain: impl FnOnce(Error) -> Error) -> H {
        match self {
            Self::Failed(error) => explain(error).into(),
            Self::OfFace(halt) => halt,
        }
    }
}

impl<Q> PlannedAnswers<'_, Q> {
    fn secret(&self, place: &str) -> SecretString {
        self.secrets.get(&secret_id("providers", self.provider, place))
    }
}

impl<Q: ProviderQuestions> ProviderQuestions for PlannedAnswers<'_, Q> {
    type Halt = SetupHalt<Q::Halt>;

    /// It is among the plan's grants.
    async fn agree_to_plain_http(&mut self, _: &Provider) -> Result<(), Self::Halt> {
        Ok(())
    }

    async fn method(
        &mut self,
        methods: &[CredentialMethod],
    ) -> Result<CredentialMethod, Self::Halt> {
        Ok(methods[0])
    }

    async fn key(&mut self, _: KeyKind) -> Result<SecretString, Self::Halt> {
        Ok(self.secret("key"))
    }

    async fn principal(&mut self) -> Result<(String, SecretString), Self::Halt> {
        Ok((self.secret("client-id").expose_secret().into(), self.secret("key")))
    }

    async fn header(&mut self, name: &HeaderName) -> Result<SecretString, Self::Halt> {
        Ok(self.secret(&format!("headers.{name}")))
    }

    /// An id that the file lacks would be taken away by the next `apply`.
    async fn workspace_id(&mut self, refusal: Error) -> Result<String, Self::Halt> {
        let hint = format!("give the provider `headers.{WORKSPACE_HEADER} = \"ID\"` in the file");
        Err(refusal.with_hint(hint).into())
    }

    async fn pasted_code(&mut self, sign_in: &SignIn) -> Result<AuthorizationCode, Self::Halt> {
        self.face.pasted_code(sign_in).await.map_err(SetupHalt::OfFace)
    }

    fn begin(&mut self, stage: ProviderSetupStage) {
        self.face.begin(stage);
    }
}
