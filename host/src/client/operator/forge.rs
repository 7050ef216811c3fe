//! Git servers and their tokens.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use super::Operator;
use crate::checkout;
use crate::forge::check_token;
use crate::model::catalog::forge::{Forge, ForgeKind, Upstream};
use crate::model::text::quoted;
use crate::model::{Error, Name, Result, Workspace};
use crate::vault::SecretId;

/// Bytes in `--only` and in `--user`.
const TEXT_LIMIT: usize = 256;

/// A forge as it was typed.
#[derive(Clone, Debug)]
pub struct NewForge {
    pub name: Name,
    pub kind: ForgeKind,
    /// None: the public service of its kind.
    pub url: Option<String>,
    pub only: Option<String>,
    pub user: Option<String>,
}

impl Operator {
    /// The record that [`add_forge`](Self::add_forge) would store. It fails as adding would,
    /// before anyone is asked for a token.
    pub async fn draft_forge(&self, new: NewForge) -> Result<Forge> {
        let NewForge { name, kind, url, only, user } = new;
        let url = url.as_deref().or(kind.public_url()).ok_or_else(|| {
            let hint = "run the command with `--url https://HOST`";
            Error::invalid(format!("a forge of the kind `{kind}` has no usual address"), hint)
        })?;
        let only = only.map(|path| plain("--only", path.trim().trim_matches('/'))).transpose()?;
        let forge = Forge {
            name,
            kind,
            url: Forge::parse_url(url)?,
            only: only.map(|path| path.trim_end_matches(".git").to_lowercase()),
            user: user.map(|user| plain("--user", user.trim())).transpose()?,
            credential: Uuid::new_v4(),
        };
        let is_same = |other: &Forge| {
            other.name == forge.name || (other.url == forge.url && other.only == forge.only)
        };
        if let Some(Forge { name, url, .. }) = self.list()?.into_iter().find(is_same) {
            return Err(Error::conflict(
                format!("the forge `{name}` exists already, for {url}"),
                format!("run `beehive forge set-key {name}`, or choose another name and `--only`"),
            ));
        }
        self.computer.vault()?.health().await.map(|()| forge)
    }

    pub async fn add_forge(&self, forge: &Forge, token: SecretString) -> Result<()> {
        self.store_token(forge, &token, || self.computer.store.insert(forge)).await
    }

    /// The next fetch or push uses it. It gets a new id, and so inherits neither the old one's rate
    /// limit nor its cached answers.
    pub async fn set_forge_token(&self, name: &Name, token: SecretString) -> Result<Forge> {
        let old: Forge = self.entry(name)?;
        let new = Forge { credential: Uuid::new_v4(), ..old.clone() };
        self.replace_forge(&old, &new, &token).await.map(|()| new)
    }

    /// Adds a forge, or replaces the one of its name. `token` is used only if it has another
    /// `credential`, and the old token stays in use until this one is stored.
    pub(in crate::client) async fn put_forge(
        &self,
        new: &Forge,
        token: SecretString,
    ) -> Result<()> {
        match self.computer.store.get::<Forge>(&new.name)? {
            None => self.add_forge(new, token).await,
            Some(old) if old.credential == new.credential => self.replace(&old, new),
            Some(old) => self.replace_forge(&old, new, &token).await,
        }
    }

    async fn replace_forge(&self, old: &Forge, new: &Forge, token: &SecretString) -> Result<()> {
        self.store_token(new, token, || self.replace(old, new)).await?;
        self.computer.vault()?.remove(SecretId::Forge(old.credential)).await
    }

    pub async fn remove_forge(&self, name: &Name) -> Result<()> {
        let forge: Forge = self.entry(name)?;
        // The secret goes first: a record without one can be seen, and removed again.
        self.computer.vault()?.remove(SecretId::Forge(forge.credential)).await?;
        self.computer.store.remove::<Forge>(name)
    }

    /// Tries its token, and says what that has shown.
    pub async fn check_forge(&self, forge: &Forge) -> Result<String> {
        let token = checkout::forge_token(&self.computer.vault()?, forge).await?;
        if forge.kind == ForgeKind::Git {
            return Ok("it has a token, which only a workspace's fetch can try".into());
        }
        check_token(forge, token).await.map(|()| "it accepts the token".into())
    }

    /// Where the branches of a workspace's conversations go. None if it has no such place.
    pub fn upstream_of(&self, workspace: &Workspace) -> Result<Option<Upstream>> {
        let relay = self.computer.settings()?.relay;
        Ok(Upstream::of_workspace(workspace, &self.list()?, &relay))
    }

    /// For each forge that has any, the workspaces whose repository is on it.
    pub fn workspaces_by_forge(&self) -> Result<BTreeMap<Name, Vec<Name>>> {
        let forges = self.list()?;
        let relay = self.computer.settings()?.relay;
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for workspace in self.workspaces()? {
            if let Some(Upstream::Forge { forge, .. }) =
                Upstream::of_workspace(&workspace, &forges, &relay)
            {
                users.entry(forge.name).or_default().push(workspace.name);
            }
        }
        Ok(users)
    }

    async fn store_token(
        &self,
        forge: &Forge,
        token: &SecretString,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if token.expose_secret().is_empty() {
            return Err(Error::invalid(
                "the token is empty",
                "run the command again, and give the token at the prompt or on standard input",
            ));
        }
        self.computer.add_credential(SecretId::Forge(forge.credential), token, commit).await
    }
}

fn plain(flag: &str, text: &str) -> Result<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_graphic() && c != ':');
    if is_plain && (1..=TEXT_LIMIT).contains(&text.len()) {
        return Ok(text.into());
    }
    Err(Error::invalid(
        format!("{} is not a value for `{flag}`", quoted(text)),
        format!("run the command with up to {TEXT_LIMIT} characters there, with no space or `:`"),
    ))
}
