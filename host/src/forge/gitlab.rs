//! GitLab's REST API. A merge request has no reviews apart from its comments, so each counts as one.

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

/// What makes a merge request a draft, at the start of its title.
const DRAFT: &str = "Draft: ";
/// The lowest level of access that may push.
const DEVELOPER: u32 = 30;

pub(super) struct Gitlab {
    api: Api,
    /// The project in the API.
    base: Url,
}

#[derive(Deserialize)]
struct IssueJson {
    iid: u64,
    web_url: String,
    state: String,
    author: UserJson,
    title: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct MergeRequestJson {
    #[serde(flatten)]
    issue: IssueJson,
    draft: Option<bool>,
    /// Null until GitLab has read the branch.
    sha: Option<String>,
    has_conflicts: Option<bool>,
    source_project_id: Option<u64>,
    target_project_id: u64,
    head_pipeline: Option<PipelineJson>,
}

#[derive(Deserialize)]
struct UserJson {
    id: u64,
    username: String,
}

#[derive(Deserialize)]
struct NoteJson {
    id: u64,
    author: UserJson,
    body: String,
    /// GitLab's own record of a change.
    system: bool,
    /// For the project's members only.
    internal: Option<bool>,
    position: Option<PositionJson>,
}

#[derive(Deserialize)]
struct PositionJson {
    new_path: Option<String>,
    new_line: Option<u64>,
}

#[derive(Deserialize)]
struct PipelineJson {
    id: u64,
    status: String,
    sha: String,
    #[serde(rename = "ref")]
    reference: String,
}

impl PipelineJson {
    /// A push that starts no pipeline leaves the last one in place. That of a trial merge has
    /// a commit of its own, so its age cannot be told.
    fn is_for(&self, commit: &str) -> bool {
        self.sha == commit || ["/merge", "/train"].iter().any(|end| self.reference.ends_with(end))
    }
}

#[derive(Deserialize)]
struct JobJson {
    id: u64,
    name: String,
    status: String,
    allow_failure: Option<bool>,
}

#[derive(Deserialize)]
struct MemberJson {
    access_level: u32,
}

impl Gitlab {
    pub(super) fn new(api: Api, path: &str) -> Self {
        Self { base: under(&api.root(), ["projects", path]), api }
    }

    fn url(&self, subject: Subject) -> Url {
        let list = if let Subject::Issue(_) = subject { "issues" } else { "merge_requests" };
        under(&self.base, [list, &subject.id().to_string()])
    }

    /// They are read newest first, so that too long a list loses its oldest.
    async fn notes(&self, subject: Subject, kind: RemarkKind) -> ForgeResult<Vec<Remark>> {
        let url = with_query(under(&self.url(subject), ["notes"]), &[("sort", "desc")]);
        let remark = |NoteJson { id, author, body, position, .. }| Remark {
            id: id.to_string(),
            author: author.username,
            kind,
            text: match position {
                Some(PositionJson { new_path: Some(path), new_line }) => {
                    let line = new_line.map(|line| format!(", line {line}")).unwrap_or_default();
                    format!("In {path}{line}:\n{body}")
                }
                _ => body,
            },
            access: Access::ByNumber(author.id),
        };
        let notes = self.api.list::<NoteJson>(url).await?.into_iter().rev();
        Ok(notes.filter(|note| !note.system && note.internal != Some(true)).map(remark).collect())
    }
}

#[async_trait]
impl Repository for Gitlab {
    async fn find(&self, branch: &PushedBranch) -> ForgeResult<Option<PullRequest>> {
        let query = [("source_branch", branch.branch.as_str()), ("state", "all")];
        let url = with_query(under(&self.base, ["merge_requests"]), &query);
        let found = self.api.list::<MergeRequestJson>(url).await?.into_iter();
        let own = found.filter(|it| it.source_project_id == Some(it.target_project_id));
        // The newest comes first.
        Ok(own.map(PullRequest::from).min_by_key(|pull| !pull.is_open()))
    }

    async fn open(&self, branch: &PushedBranch, text: &Description) -> ForgeResult<PullRequest> {
        let body = json!({
            "title": format!("{DRAFT}{}", text.title), "description": text.body,
            "source_branch": branch.branch, "target_branch": target_of(branch)?,
        });
        let url = under(&self.base, ["merge_requests"]);
        Ok(self.api.send::<MergeRequestJson>(Method::POST, url, body).await?.into())
    }

    async fn describe(&self, pull: &PullRequest, text: &Description) -> ForgeResult<()> {
        let title = format!("{}{}", if pull.is_draft { DRAFT } else { "" }, text.title);
        let body = json!({ "title": title, "description": text.body });
        let url = self.url(Subject::Pull(pull.item.id));
        self.api.send::<IgnoredAny>(Method::PUT, url, body).await.map(drop)
    }

    async fn pull(&self, id: ItemId) -> ForgeResult<PullRequest> {
        Ok(self.api.get::<MergeRequestJson>(self.url(Subject::Pull(id))).await?.into())
    }

    async fn issue(&self, id: ItemId) -> ForgeResult<Item> {
        Ok(self.api.get::<IssueJson>(self.url(Subject::Issue(id))).await?.into())
    }

    async fn comments(&self, subject: Subject) -> ForgeResult<Vec<Remark>> {
        match subject {
            Subject::Issue(_) => self.notes(subject, RemarkKind::Comment).await,
            Subject::Pull(_) => Ok(vec![]),
        }
    }

    async fn comment(&self, subject: Subject, text: &str) -> ForgeResult<()> {
        let url = under(&self.url(subject), ["notes"]);
        self.api.send::<IgnoredAny>(Method::POST, url, json!({ "body": text })).await.map(drop)
    }

    async fn reviews(&self, pull: &PullRequest) -> ForgeResult<Vec<Remark>> {
        self.notes(Subject::Pull(pull.item.id), RemarkKind::Review).await
    }

    async fn can_write(&self, review: &Remark) -> ForgeResult<bool> {
        let Access::ByNumber(user) = review.access else { return Ok(false) };
        let url = under(&self.base, ["members", "all", &user.to_string()]);
        let member = unless(&[404], self.api.get::<MemberJson>(url).await)?;
        Ok(member.is_some_and(|member| member.access_level >= DEVELOPER))
    }

    /// The jobs of its latest pipeline. A pipeline can also fail with no job that did.
    async fn checks(&self, pull: &PullRequest) -> ForgeResult<Vec<ForgeCheck>> {
        let request: MergeRequestJson = self.api.get(self.url(Subject::Pull(pull.item.id))).await?;
        let Some(pipeline) = request.head_pipeline.filter(|it| it.is_for(&pull.head)) else {
            return Ok(vec![]);
        };
        let url = under(&self.base, ["pipelines", &pipeline.id.to_string(), "jobs"]);
        let jobs = unless(&[403], self.api.list::<JobJson>(url).await)?.into_iter().flatten();
        let mut checks: Vec<_> = jobs
            .map(|job| check(job.name, &job.status, job.allow_failure == Some(true), Some(job.id)))
            .collect();
        let whole = check("pipeline".into(), &pipeline.status, false, None);
        if checks.iter().all(|job| job.state != whole.state) {
            checks.push(whole);
        }
        Ok(checks)
    }

    async fn log(&self, job: u64) -> ForgeResult<String> {
        self.api.log(under(&self.base, ["jobs", &job.to_string(), "trace"])).await
    }
}

fn check(name: String, status: &str, may_fail: bool, job: Option<u64>) -> ForgeCheck {
    let state = match status {
        "success" => CheckState::Passed,
        "failed" if !may_fail => CheckState::Failed,
        "failed" | "canceled" | "canceling" | "skipped" | "manual" => CheckState::Ignored,
        _ => CheckState::Pending,
    };
    ForgeCheck { name, state, summary: String::new(), job }
}

impl From<IssueJson> for Item {
    fn from(issue: IssueJson) -> Self {
        Self {
            id: ItemId::Number(issue.iid),
            url: issue.web_url,
            state: match issue.state.as_str() {
                "merged" => ItemState::Merged,
                "closed" => ItemState::Closed,
                // It is `locked` for the moment of its merging.
                _ => ItemState::Open,
            },
            author: issue.author.username,
            title: issue.title,
            body: issue.description.unwrap_or_default(),
        }
    }
}

impl From<MergeRequestJson> for PullRequest {
    fn from(MergeRequestJson { issue, draft, sha, has_conflicts, .. }: MergeRequestJson) -> Self {
        let head = sha.unwrap_or_default();
        Self {
            item: issue.into(),
            is_draft: draft == Some(true),
            head,
            has_conflict: has_conflicts,
        }
    }
}
