//! The steps of adding a provider or replacing its credential: which credential a kind takes,
//! what is checked before anyone is asked for it, and how it is got. A face only answers questions.

use oauth2::AuthorizationCode;
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use super::Operator;
use super::provider::{SavedProvider, may_have_no_key};
use crate::model::catalog::header::{HeaderName, WORKSPACE_HEADER};
use crate::model::catalog::provider::{Provider, ProviderKind};
use crate::model::{Error, Name, Result};
use crate::provider::Credential;
use crate::provider::sign_in::SignIn;

/// A way to get a provider's credential.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CredentialMethod {
    /// The operator signs in with a browser.
    Browser,
    /// The operator gives an API key or a personal access token.
    Key,
    /// The operator gives a service principal's id and secret.
    Principal,
}

/// The key that is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyKind {
    /// What the provider calls it.
    pub name: &'static str,
    /// An empty one is accepted.
    pub is_optional: bool,
}

/// Slow work between the questions of a provider's set-up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProviderSetupStage {
    FindingSignInPage,
    FinishingSignIn,
    CheckingCredential,
}

/// What a face is asked during a provider's set-up.
#[expect(async_fn_in_trait, reason = "no face moves these futures to another thread")]
pub trait ProviderQuestions {
    /// Why the set-up did not reach its end: a failure, or a reason of the face's own.
    type Halt: From<Error>;

    /// Returns if the operator agrees that the key and all prompts go to `provider` unencrypted.
    async fn agree_to_plain_http(&mut self, provider: &Provider) -> Result<(), Self::Halt>;

    /// One of several `methods`, of which the first is the usual one.
    async fn method(
        &mut self,
        methods: &[CredentialMethod],
    ) -> Result<CredentialMethod, Self::Halt>;

    async fn key(&mut self, kind: KeyKind) -> Result<SecretString, Self::Halt>;

    /// A service principal's id and secret.
    async fn principal(&mut self) -> Result<(String, SecretString), Self::Halt>;

    /// The value of a secret header.
    async fn header(&mut self, name: &HeaderName) -> Result<SecretString, Self::Halt>;

    /// The id of the workspace that an Anthropic key is to work in, for lack of which it met `refusal`.
    async fn workspace_id(&mut self, refusal: Error) -> Result<String, Self::Halt>;

    /// Shows the sign-in's page, and returns the code in an address that the operator pastes.
    /// It is dropped if a browser on this computer comes back first.
    async fn pasted_code(&mut self, sign_in: &SignIn) -> Result<AuthorizationCode, Self::Halt>;

    /// Says what is being waited for.
    fn begin(&mut self, _stage: ProviderSetupStage) {}
}

impl Operator {
    /// Gets a credential by `method`, or else as the provider's kind needs, and adds the provider.
    /// A credential that the service rejects stores nothing.
    pub async fn add_provider<Q: ProviderQuestions>(
        &self,
        mut provider: Provider,
        method: Option<CredentialMethod>,
        questions: &mut Q,
    ) -> Result<SavedProvider, Q::Halt> {
        self.can_add_provider(&provider.name).await?;
        let credential = self.first_credential(&provider, method, questions).await?;
        let header: HeaderName = WORKSPACE_HEADER.parse()?;
        let refusal = match self.store_provider(provider.clone(), credential.clone()).await {
            Err(error) if error.message.contains(WORKSPACE_HEADER) => error,
            stored => return Ok(stored?),
        };
        let id = header.value(&questions.workspace_id(refusal).await?)?.into();
        provider.headers.insert(header, id);
        questions.begin(ProviderSetupStage::CheckingCredential);
        Ok(self.store_provider(provider, credential).await?)
    }

    /// Puts a provider of another kind or address in the place of the one of its name, with a
    /// credential of its own. Running agents need a restart.
    pub(in crate::client) async fn readdress_provider<Q: ProviderQuestions>(
        &self,
        new: Provider,
        method: Option<CredentialMethod>,
        questions: &mut Q,
    ) -> Result<SavedProvider, Q::Halt> {
        let old: Provider = self.entry(&new.name)?;
        let credential = self.first_credential(&new, method, questions).await?;
        Ok(self.replace_provider(&old, new, credential).await?)
    }

    async fn first_credential<Q: ProviderQuestions>(
        &self,
        provider: &Provider,
        method: Option<CredentialMethod>,
        questions: &mut Q,
    ) -> Result<Credential, Q::Halt> {
        if provider.is_exposed() {
            questions.agree_to_plain_http(provider).await?;
        }
        let credential = match takes_no_key(provider, method) {
            true => Credential::key("".into()),
            false => obtain(provider, self.computer.settings()?.id, method, questions).await?,
        };
        let credential = with_secret_headers(provider, credential, questions).await?;
        questions.begin(ProviderSetupStage::CheckingCredential);
        Ok(credential)
    }

    /// Gets another credential, as adding does. Running agents use it from their next request on.
    pub async fn replace_credential<Q: ProviderQuestions>(
        &self,
        name: &Name,
        method: Option<CredentialMethod>,
        questions: &mut Q,
    ) -> Result<SavedProvider, Q::Halt> {
        let provider: Provider = self.entry(name)?;
        self.computer.vault()?.health().await?;
        let mut credential =
            obtain(&provider, self.computer.settings()?.id, method, questions).await?;
        if !provider.secret_headers.is_empty() {
            credential.headers = self.account(name)?.stored_headers().await;
        }
        let credential = with_secret_headers(&provider, credential, questions).await?;
        questions.begin(ProviderSetupStage::CheckingCredential);
        Ok(self.replace_provider(&provider, provider.clone(), credential).await?)
    }
}

/// `credential` with a value for each of the provider's secret headers, and for no other.
pub(super) async fn with_secret_headers<Q: ProviderQuestions>(
    provider: &Provider,
    mut credential: Credential,
    questions: &mut Q,
) -> Result<Credential, Q::Halt> {
    credential.headers.retain(|name, _| provider.secret_headers.contains(name));
    for name in &provider.secret_headers {
        if !credential.headers.contains_key(name) {
            let typed = questions.header(name).await?;
            credential.headers.insert(name.clone(), name.value(typed.expose_secret())?.into());
        }
    }
    Ok(credential)
}

/// A mesh node takes none unless the operator says that this one does. Nor does Ollama, but for its hosted service.
fn takes_no_key(provider: &Provider, method: Option<CredentialMethod>) -> bool {
    let is_own_ollama = provider.kind == ProviderKind::Ollama && provider.url.scheme() == "http";
    method.is_none() && (provider.kind == ProviderKind::Mesh || is_own_ollama)
}

/// The secret that adding will ask for, by `method` or else by the usual one.
pub(in crate::client) fn key_to_ask(
    provider: &Provider,
    method: Option<CredentialMethod>,
) -> Result<Option<KeyKind>> {
    let methods = methods_of(provider.kind);
    Ok(match method.unwrap_or(methods[0]) {
        other if !methods.contains(&other) => return Err(not_of_its_kind(provider, other)),
        CredentialMethod::Key if !takes_no_key(provider, method) => Some(key_kind(provider)),
        CredentialMethod::Principal => Some(KeyKind { name: "Client secret", is_optional: false }),
        CredentialMethod::Key | CredentialMethod::Browser => None,
    })
}

/// The usual one first.
fn methods_of(kind: ProviderKind) -> &'static [CredentialMethod] {
    use CredentialMethod::{Browser, Key, Principal};
    match kind {
        ProviderKind::Databricks => &[Browser, Key, Principal],
        ProviderKind::Chatgpt => &[Browser],
        _ => &[Key],
    }
}

async fn obtain<Q: ProviderQuestions>(
    provider: &Provider,
    host: Uuid,
    wanted: Option<CredentialMethod>,
    questions: &mut Q,
) -> Result<Credential, Q::Halt> {
    let method = match (wanted, methods_of(provider.kind)) {
        (Some(wanted), methods) if methods.contains(&wanted) => wanted,
        (Some(wanted), _) => return Err(not_of_its_kind(provider, wanted).into()),
        (None, [only]) => *only,
        (None, methods) => questions.method(methods).await?,
    };
    match method {
        CredentialMethod::Key => questions.key(key_kind(provider)).await.map(Credential::key),
        CredentialMethod::Principal => {
            let (id, secret) = questions.principal().await?;
            Ok(Credential::principal(id.trim().into(), secret))
        }
        CredentialMethod::Browser => {
            questions.begin(ProviderSetupStage::FindingSignInPage);
            let sign_in = SignIn::begin(provider, host).await?;
            let code = tokio::select! {
                code = sign_in.redirected() => code?,
                code = questions.pasted_code(&sign_in) => code?,
            };
            questions.begin(ProviderSetupStage::FinishingSignIn);
            Ok(sign_in.finish(code).await?)
        }
    }
}

fn key_kind(provider: &Provider) -> KeyKind {
    let is_token = provider.kind == ProviderKind::Databricks;
    let name = if is_token { "Personal access token" } else { "API key" };
    KeyKind { name, is_optional: may_have_no_key(provider) }
}

fn not_of_its_kind(Provider { name, kind, .. }: &Provider, method: CredentialMethod) -> Error {
    let what = match method {
        CredentialMethod::Browser => "only Databricks and ChatGPT have a browser sign-in",
        CredentialMethod::Key => "a ChatGPT plan has no key",
        CredentialMethod::Principal => "only Databricks has a service principal",
    };
    let hint = match kind {
        ProviderKind::Chatgpt => format!("sign in, as with `beehive provider login {name}`"),
        _ => format!("give it a key, as with `beehive provider set-key {name}`"),
    };
    Error::invalid(format!("{what}, and `{name}` is of kind {kind}"), hint)
}
