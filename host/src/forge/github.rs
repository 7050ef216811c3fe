//! GitHub's REST API.

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use url::Url;

use super::api::{Api, under, with_query};
use super::error::{ForgeResult, unless};
use super::{Repository, target_of};
use crate::model::agent::push::PushedBranch;
use crate::model::pull::record::Description;
use crate::model::pull::{
    Access, CheckState, ForgeCheck, Item, ItemId, ItemState, PullRequest, Remark, RemarkKind,
    Subject,
};

pub(super) struct Github {
    pub(super) api: Api,
    /// The repository in the API.
    pub(super) base: Url,
    pub(super) owner: String,
}

/// An issue, or the part of a pull request that is like one.
#[derive(Deserialize)]
struct IssueJson {
    number: u64,
    html_url: String,
    state: String,
    user: Option<UserJson>,
    title: String,
    body: Option<String>,
    merged_at: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct PullJson {
    #[serde(flatten)]
    issue: IssueJson,
    #[serde(default)]
    draft: bool,
    pub(super) head: BranchJson,
    pub(super) base: BranchJson,
    /// Null while GitHub is finding out.
    mergeable: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct BranchJson {
    #[serde(rename = "ref")]
    pub(super) name: String,
    sha: String,
    /// Only Gitea gives it.
    pub(super) repo_id: Option<i64>,
}

#[derive(Deserialize)]
struct UserJson {
    login: String,
}

/// A comment, a review, or a review's comment on a line.
#[derive(Deserialize)]
pub(super) struct RemarkJson {
    pub(super) id: u64,
    user: Option<UserJson>,
    body: Option<String>,
    #[serde(default)]
    pub(super) state: String,
    pull_request_review_id: Option<u64>,
    #[serde(default)]
    path: String,
    #[serde(default)]
    diff_hunk: String,
}

#[derive(Deserialize)]
struct CheckRunsJson {
    check_runs: Vec<CheckRunJson>,
}

#[derive(Deserialize)]
struct CheckRunJson {
    id: u64,
    name: String,
    conclusion: Option<String>,
    output: OutputJson,
    app: Option<AppJson>,
}

#[derive(Deserialize)]
struct OutputJson {
    title: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize)]
struct AppJson {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct StatusesJson {
    /// Gitea gives null for none.
    statuses: Option<Vec<StatusJson>>,
}

#[derive(Deserialize)]
struct StatusJson {
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct PermissionJson {
    permission: String,
}

impl Github {
    pub(super) fn new(api: Api, path: &str) -> Self {
        let base = under(&api.root(), ["repos"].into_iter().chain(path.split('/')));
        Self { api, base, owner: path.split('/').next().unwrap_or_default().into() }
    }

    /// Such as `pulls/12/reviews`.
    pub(super) fn url(&self, list: &str, id: impl ToString, rest: &[&str]) -> Url {
        under(&under(&self.base, [list, &id.to_string()]), rest)
    }

    pub(super) async fn statuses(&self, pull: &PullRequest) -> ForgeResult<Vec<ForgeCheck>> {
        let url = self.url("commits", &pull.head, &["status"]);
        let all = self.api.list_in(url, |page: StatusesJson| page.statuses.unwrap_or_default());
        let check = |StatusJson { context, state, description }| ForgeCheck {
            name: context,
            state: match state.as_str() {
                "success" => CheckState::Passed,
                "failure" | "error" => CheckState::Failed,
                "pending" => CheckState::Pending,
                _ => CheckState::Ignored,
            },
            summary: description.unwrap_or_default(),
            job: None,
        };
        Ok(unless(&[403], all.await)?.into_iter().flatten().map(check).collect())
    }
}

#[async_trait]
impl Repository for Github {
    async fn find(&self, branch: &PushedBranch) -> ForgeResult<Option<PullRequest>> {
        let head = format!("{}:{}", self.owner, branch.branch);
        let url = with_query(under(&self.base, ["pulls"]), &[("head", &head), ("state", "all")]);
        let found = self.api.list::<PullJson>(url).await?.into_iter();
        let own = found.filter(|it| it.head.name == branch.branch).map(PullRequest::from);
        // The newest comes first.
        Ok(own.min_by_key(|pull| !pull.is_open()))
    }

    async fn open(&self, branch: &PushedBranch, text: &Description) -> ForgeResult<PullRequest> {
        let body = json!({
            "title": text.title, "body": text.body, "head": branch.branch, "base": target_of(branch)?,
            "draft": true,
        });
        Ok(self
            .api
            .send::<PullJson>(Method::POST, under(&self.base, ["pulls"]), body)
            .await?
            .into())
    }

    async fn describe(&self, pull: &PullRequest, text: &Description) -> ForgeResult<()> {
        let body = json!({ "title": text.title, "body": text.body });
        let url = self.url("pulls", pull.item.id, &[]);
        self.api.send::<IgnoredAny>(Method::PATCH, url, body).await.map(drop)
    }

    async fn pull(&self, id: ItemId) -> ForgeResult<PullRequest> {
        Ok(self.api.get::<PullJson>(self.url("pulls", id, &[])).await?.into())
    }

    async fn issue(&self, id: ItemId) -> ForgeResult<Item> {
        Ok(self.api.get::<IssueJson>(self.url("issues", id, &[])).await?.into())
    }

    async fn comments(&self, subject: Subject) -> ForgeResult<Vec<Remark>> {
        let all = self.api.list::<RemarkJson>(self.url("issues", subject.id(), &["comments"]));
        Ok(all.await?.into_iter().map(|it| it.with_lines(RemarkKind::Comment, [])).collect())
    }

    async fn comment(&self, subject: Subject, text: &str) -> ForgeResult<()> {
        let url = self.url("issues", subject.id(), &["comments"]);
        self.api.send::<IgnoredAny>(Method::POST, url, json!({ "body": text })).await.map(drop)
    }

    async fn reviews(&self, pull: &PullRequest) -> ForgeResult<Vec<Remark>> {
        let list = |name| self.api.list::<RemarkJson>(self.url("pulls", pull.item.id, &[name]));
        let reviews = list("reviews").await?;
        let lines = if reviews.is_empty() { vec![] } else { list("comments").await? };
        let read = |review: RemarkJson| {
            let kind = match review.state.as_str() {
                "APPROVED" => RemarkKind::Approval,
                "CHANGES_REQUESTED" => RemarkKind::ChangesRequested,
                "COMMENTED" => RemarkKind::Review,
                _ => return None,
            };
            let id = Some(review.id);
            Some(review.with_lines(kind, lines.iter().filter(|it| it.pull_request_review_id == id)))
        };
        Ok(reviews.into_iter().filter_map(read).collect())
    }

    async fn can_write(&self, review: &Remark) -> ForgeResult<bool> {
        let url = self.url("collaborators", &review.author, &["permission"]);
        let found = unless(&[404], self.api.get::<PermissionJson>(url).await)?;
        Ok(found.is_some_and(|it| ["write", "admin", "owner"].contains(&it.permission.as_str())))
    }

    /// Some kinds of token may not read check runs, and then see only statuses.
    async fn checks(&self, pull: &PullRequest) -> ForgeResult<Vec<ForgeCheck>> {
        let url = self.url("commits", &pull.head, &["check-runs"]);
        let runs = self.api.list_in(url, |page: CheckRunsJson| page.check_runs).await;
        let mut checks: Vec<_> =
            unless(&[403], runs)?.into_iter().flatten().map(Into::into).collect();
        checks.extend(self.statuses(pull).await?);
        Ok(checks)
    }

    /// A log goes on with the job's cleaning up, so it is cut after the last error.
    async fn log(&self, job: u64) -> ForgeResult<String> {
        let url = under(&self.base, ["actions", "jobs", &job.to_string(), "logs"]);
        let mut log = self.api.log(url).await?;
        let end = log.rfind("##[error]").and_then(|at| Some(at + log[at..].find('\n')?));
        log.truncate(end.unwrap_or(log.len()));
        Ok(log)
    }
}

impl From<IssueJson> for Item {
    fn from(issue: IssueJson) -> Self {
        Self {
            id: ItemId::Number(issue.number),
            url: issue.html_url,
            state: match (issue.state.as_str(), issue.merged_at) {
                ("open", _) => ItemState::Open,
                (_, Some(_)) => ItemState::Merged,
                (_, None) => ItemState::Closed,
            },
            author: login(issue.user),
            title: issue.title,
            body: issue.body.unwrap_or_default(),
        }
    }
}

impl From<PullJson> for PullRequest {
    fn from(PullJson { issue, draft, head, mergeable, .. }: PullJson) -> Self {
        let has_conflict = mergeable.map(|mergeable| !mergeable);
        Self { item: issue.into(), is_draft: draft, head: head.sha, has_conflict }
    }
}

impl From<CheckRunJson> for ForgeCheck {
    fn from(CheckRunJson { id, name, conclusion, output, app }: CheckRunJson) -> Self {
        let summary: Vec<_> = [output.title, output.summary].into_iter().flatten().collect();
        let is_a_job = app.and_then(|app| app.slug).is_some_and(|slug| slug == "github-actions");
        let state = match conclusion.as_deref() {
            None => CheckState::Pending,
            Some("success") => CheckState::Passed,
            Some("failure" | "timed_out") => CheckState::Failed,
            Some(_) => CheckState::Ignored,
        };
        Self { name, state, summary: summary.join("\n"), job: is_a_job.then_some(id) }
    }
}

impl RemarkJson {
    /// With its comments on `lines`, each after its file and the line itself, which ends its hunk.
    pub(super) fn with_lines<'a>(
        self,
        kind: RemarkKind,
        lines: impl IntoIterator<Item = &'a Self>,
    ) -> Remark {
        let lines = lines.into_iter().map(|Self { path, diff_hunk, body, .. }| {
            let code = diff_hunk.lines().next_back().unwrap_or_default();
            format!("\n\nIn {path}, at `{code}`:\n{}", body.as_deref().unwrap_or_default())
        });
        let text = self.body.into_iter().chain(lines).collect();
        let author = login(self.user);
        Remark { id: self.id.to_string(), author, kind, text, access: Access::ByName }
    }
}

/// The forges' name for a deleted user stands in for none.
fn login(user: Option<UserJson>) -> String {
    user.map_or("ghost".into(), |user| user.login)
}
