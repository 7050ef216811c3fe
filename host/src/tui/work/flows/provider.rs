//! Providers and their credentials.

use oauth2::AuthorizationCode;
use secrecy::SecretString;
use strum::VariantArray;

use crate::client::{
    CredentialMethod, KeyKind, Operator, ProviderQuestions, ProviderSetupStage, SavedProvider,
};
use crate::model::catalog::header::HeaderName;
use crate::model::catalog::provider::{Dialect, Provider, ProviderKind};
use crate::model::text::list;
use crate::model::{Error, Name};
use crate::provider::sign_in::SignIn;
use crate::tui::state::form::{AnswerKind, FormChoice, FormQuestion};
use crate::tui::work::asker::{
    FlowHalt, FlowResult, FormAsker, line_question, question, with_warnings,
};

pub(super) async fn add(operator: &Operator, asker: &mut FormAsker) -> FlowResult<String> {
    let kinds = ProviderKind::VARIANTS.iter().map(|&kind| {
        let place = kind.base(None).map_or("at an address of yours".into(), String::from);
        (FormChoice::new(kind, place), kind)
    });
    let kind = asker.choose("Kind", "The service that has the models.", kinds).await?;
    let help = match kind {
        ProviderKind::Bedrock => "The region, such as us-east-1, or the service's URL.",
        _ => "The service's URL, with or without /v1.",
    };
    let usual = kind.base(None).map(String::from).unwrap_or_default();
    let address = line_question("Address", help, &usual);
    let url = asker.ask(address, |text| kind.base(Some(text))).await?;
    let mut dialects = vec![];
    if kind == ProviderKind::OpenaiCompatible {
        use Dialect::*;
        let usual = [OpenaiChat, OpenaiResponses, AnthropicMessages];
        let each = usual.into_iter().chain([GeminiGenerate]);
        let one = each.map(|it| (FormChoice::new(it, it.path()), vec![it]));
        let all = (FormChoice::new("several", list(usual)), usual.to_vec());
        let help = "The request format that it takes.";
        dialects = asker.choose("Dialect", help, one.chain([all])).await?;
    }
    let name = asker.text("Name", "What runtimes will call it.", &kind.to_string()).await?;
    let provider = Provider::new(name, kind, url, dialects);
    Ok(saved("Added the provider", operator.add_provider(provider, None, asker).await?))
}

pub(super) async fn replace_key(
    operator: &Operator,
    name: &Name,
    asker: &mut FormAsker,
) -> FlowResult<String> {
    Ok(saved("Replaced the credential of", operator.replace_credential(name, None, asker).await?))
}

pub(super) async fn remove(
    operator: &Operator,
    name: &Name,
    asker: &mut FormAsker,
) -> FlowResult<String> {
    asker.confirm("Remove it?", "Its credential is deleted with it.").await?;
    asker.detach(format!("Removing {name}"));
    operator.remove_provider(name).await?;
    Ok(format!("Removed the provider {name}."))
}

fn saved(done: &str, SavedProvider { provider, unchecked, warning }: SavedProvider) -> String {
    let doubt = unchecked.map(|why| format!(" It is unchecked: {why}.")).unwrap_or_default();
    let warning = warning.map(|text| text.trim_end_matches('.'));
    with_warnings(format!("{done} {}.{doubt}", provider.name), warning)
}

impl ProviderQuestions for FormAsker {
    type Halt = FlowHalt;

    async fn agree_to_plain_http(&mut self, provider: &Provider) -> FlowResult<()> {
        let help = format!("The key and all prompts would go to {} unencrypted.", provider.url);
        self.confirm("Use plain HTTP?", &help).await
    }

    async fn method(&mut self, methods: &[CredentialMethod]) -> FlowResult<CredentialMethod> {
        let choice = |method| match method {
            CredentialMethod::Browser => FormChoice::new("browser", "sign in as yourself"),
            CredentialMethod::Key => FormChoice::new("token", "a personal access token"),
            CredentialMethod::Principal => {
                FormChoice::new("principal", "a service principal's id and secret")
            }
        };
        self.choose("Sign-in", "", methods.iter().map(|&method| (choice(method), method))).await
    }

    async fn key(&mut self, kind: KeyKind) -> FlowResult<SecretString> {
        let mut help = "It goes to the secret store, and never to a harness.".to_owned();
        if kind.is_optional {
            help += " Leave it empty for a server that takes none.";
        }
        self.secret("Key", &help).await
    }

    async fn principal(&mut self) -> FlowResult<(String, SecretString)> {
        let id = self
            .ask(question("Client id", "", AnswerKind::Line), |text| Ok(text.to_owned()))
            .await?;
        Ok((id, self.secret("Client secret", "").await?))
    }

    async fn header(&mut self, name: &HeaderName) -> FlowResult<SecretString> {
        let help = format!("The value of `{name}`. It goes to the secret store.");
        self.ask(question("Header", &help, AnswerKind::Secret), |text| Ok(name.value(text)?.into()))
            .await
    }

    async fn workspace_id(&mut self, _refusal: Error) -> FlowResult<String> {
        let help = "This key spans workspaces. Anthropic's Console has the id of each.";
        self.ask(question("Workspace id", help, AnswerKind::Line), |text| Ok(text.to_owned())).await
    }

    async fn pasted_code(&mut self, sign_in: &SignIn) -> FlowResult<AuthorizationCode> {
        sign_in.open_browser();
        let help = "Sign in at the address at the bottom; hold Shift to select it. A browser on another computer ends at a page that does not load: paste that page's address here.";
        let page = FormQuestion {
            link: sign_in.url.to_string(),
            ..question("Page", help, AnswerKind::Secret)
        };
        self.ask(page, |text| Ok(sign_in.pasted(text)?)).await
    }

    fn begin(&mut self, stage: ProviderSetupStage) {
        self.busy(match stage {
            ProviderSetupStage::FindingSignInPage => "Finding the sign-in page",
            ProviderSetupStage::FinishingSignIn => "Signing in",
            ProviderSetupStage::CheckingCredential => "Checking the credential",
        });
    }
}
