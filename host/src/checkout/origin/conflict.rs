//! Tries a branch's merge, for forges that do not say whether it conflicts.

use super::Origin;
use crate::checkout::Checkouts;
use crate::model::catalog::git_url::GitUrl;
use crate::model::{Key, Result};

impl Checkouts {
    /// A server's tips of these branches, as text that changes when one of them does.
    pub async fn tips(&self, url: &GitUrl, agent: Key, branches: [&str; 2]) -> Result<String> {
        let list = self.git.as_operator("/".as_ref()).signed_in(url, Some(agent));
        let list = list.args(["ls-remote", "--", &url.to_string()]);
        list.args(branches.map(|branch| format!("refs/heads/{branch}"))).run().await
    }
}

impl Origin {
    /// False too if the merge cannot be tried, as with a Git before 2.38.
    pub async fn conflicts(&self, branches: [&str; 2]) -> Result<bool> {
        self.sync(None).await?;
        let merge = self.local().args(["merge-tree", "--write-tree", "--name-only"]);
        let tried =
            merge.args(branches.map(|branch| format!("refs/heads/{branch}"))).output().await?;
        // After a conflict it fails, yet prints the tree and the files.
        Ok(!tried.success && !tried.stdout.trim().is_empty())
    }
}
