//! Providers and their credentials.

use strum::VariantArray;

use crate::client::Client;
use crate::client::provider::{Saved, may_have_no_key};
use crate::model::Name;
use crate::model::catalog::provider::{Dialect, Provider, ProviderKind};
use crate::model::text::list;
use crate::provider::Credential;
use crate::provider::oauth::SignIn;
use crate::tui::state::form::{Choice, Input, Question};
use crate::tui::work::prompt::{Asked, Prompt, question};

pub async fn add(client: &Client, prompt: &mut Prompt) -> Asked<String> {
    let kinds = ProviderKind::VARIANTS.iter().map(|&kind| {
        let place = kind.base(None).map_or("at an address of yours".into(), String::from);
        (Choice::new(kind, place), kind)
    });
    let kind = prompt.choose("Kind", "The service that has the models.", kinds).await?;
    let address = Question {
        initial: kind.base(None).map(String::from).unwrap_or_default(),
        ..question("Address", "The service's URL, with or without /v1.", Input::Line)
    };
    let url = prompt.ask(address, |text| kind.base(Some(text))).await?;
    let mut dialects = vec![];
    if kind == ProviderKind::OpenaiCompatible {
        let one = Dialect::ALL.into_iter().rev().map(|it| (Choice::new(it, it.path()), vec![it]));
        let all = (Choice::new("all", list(Dialect::ALL)), Dialect::ALL.to_vec());
        let help = "The request format that it takes.";
        dialects = prompt.choose("Dialect", help, one.chain([all])).await?;
    }
    let name = prompt.text("Name", "What runtimes will call it.", &kind.to_string()).await?;
    let provider = Provider::new(name, kind, url, dialects);
    client.can_add_provider(&provider.name).await?;
    if provider.is_exposed() {
        let help = format!("The key and all prompts would go to {} unencrypted.", provider.url);
        prompt.confirm("Use plain HTTP?", &help).await?;
    }
    let credential = credential(&provider, prompt).await?;
    Ok(saved("Added the provider", client.add_provider(provider, credential).await?))
}

pub async fn replace_key(client: &Client, name: &Name, prompt: &mut Prompt) -> Asked<String> {
    let credential = credential(&client.store.require(name)?, prompt).await?;
    Ok(saved("Replaced the credential of", client.set_credential(name, credential).await?))
}

pub async fn remove(client: &Client, name: &Name, prompt: &mut Prompt) -> Asked<String> {
    prompt.confirm("Remove it?", "Its credential is deleted with it.").await?;
    prompt.detach(format!("Removing {name}"));
    client.remove_provider(name).await?;
    Ok(format!("Removed the provider {name}."))
}

fn saved(done: &str, Saved { provider, unchecked, warning }: Saved) -> String {
    let doubt = unchecked.map(|why| format!(" It is unchecked: {why}.")).unwrap_or_default();
    let warning = warning.map(|text| format!(" Warning: {text}")).unwrap_or_default();
    format!("{done} {}.{doubt}{warning}", provider.name)
}

#[derive(Clone, Copy)]
enum Method {
    Key,
    Browser,
    Principal,
}

async fn credential(provider: &Provider, prompt: &mut Prompt) -> Asked<Credential> {
    let methods = [
        (Choice::new("browser", "sign in as yourself"), Method::Browser),
        (Choice::new("token", "a personal access token"), Method::Key),
        (Choice::new("principal", "a service principal's id and secret"), Method::Principal),
    ];
    let method = match provider.kind {
        ProviderKind::Databricks => prompt.choose("Sign-in", "", methods).await?,
        _ => Method::Key,
    };
    let credential = match method {
        Method::Browser => in_browser(provider, prompt).await?,
        Method::Key => {
            let mut help = "It goes to the secret store, and never to a harness.".to_owned();
            if may_have_no_key(provider) {
                help += " Leave it empty for a server that takes none.";
            }
            Credential::key(prompt.secret("Key", &help).await?)
        }
        Method::Principal => {
            let id = question("Client id", "", Input::Line);
            let id = prompt.ask(id, |text| Ok(text.to_owned())).await?;
            Credential::principal(id, prompt.secret("Client secret", "").await?)
        }
    };
    prompt.busy("Checking the credential");
    Ok(credential)
}

async fn in_browser(provider: &Provider, prompt: &mut Prompt) -> Asked<Credential> {
    prompt.busy("Asking the workspace");
    let sign_in = SignIn::begin(provider).await?;
    sign_in.open_browser();
    let help = "Sign in at the address at the bottom; hold Shift to select it. A browser on another computer ends at a page that does not load: paste that page's address here.";
    let page = Question { link: sign_in.url.to_string(), ..question("Page", help, Input::Secret) };
    let pasted = prompt.ask(page, |text| sign_in.pasted(text));
    let code = tokio::select! {
        code = sign_in.redirected() => code?,
        code = pasted => code?,
    };
    prompt.busy("Signing in");
    Ok(sign_in.finish(code).await?)
}
