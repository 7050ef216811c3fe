//! Limits that a parser alone enforces, so that they need no process.

use beehive::acp::{Form, WorkReader};
use beehive::discovery::ProjectFiles;
use beehive::model::RelayUrl;
use beehive::model::catalog::git_url::GitUrl;
use beehive::model::catalog::header::Header;
use beehive::model::catalog::mcp_json;
use beehive::model::catalog::network::HostRule;
use beehive::model::catalog::package_registry::{PackageIndex, RegistryKind};
use beehive::model::catalog::project::{check_project_variable, shell_command};
use beehive::model::git::branches::is_own;
use beehive::model::money::Dollars;
use beehive::model::pull::record::Description;
use beehive::model::schedule::{Cron, Schedule};
use beehive::model::text::tokens;
use serde_json::{Value, json};

use super::text;

#[track_caller]
fn assert_limit(limit: usize, is_taken: impl Fn(usize) -> bool) {
    assert!(is_taken(limit), "{limit} is refused");
    assert!(!is_taken(limit + 1), "over {limit} is taken");
}

/// An object with `count` members that are alike.
fn members(count: usize, member: &Value) -> Value {
    (0..count).map(|number| (format!("m{number}"), member.clone())).collect()
}

#[test]
fn a_workspaces_variables_and_commands() {
    assert_limit(128, |n| check_project_variable(&text(n), "").is_ok());
    assert_limit(8192, |n| check_project_variable("V", &text(n)).is_ok());
    assert_limit(8192, |n| shell_command(&text(n)).is_ok());
}

#[test]
fn a_providers_headers_and_budgets() {
    assert_limit(100, |n| format!("{}=v", text(n)).parse::<Header>().is_ok());
    assert_limit(8192, |n| format!("name={}", text(n)).parse::<Header>().is_ok());
    assert_limit(1_000_000_000, |n| n.to_string().parse::<Dollars>().is_ok());
    assert_limit(1 << 50, |n| tokens(&n.to_string()).is_ok());
}

#[test]
fn a_schedules_text_and_times() {
    assert_limit(8192, |n| Schedule::clean_text(&text(n)).is_ok());
    let cron = |n: usize| format!("{}{} * * * *", "1,".repeat(95), "1".repeat(n - 198));
    assert!(cron(200).parse::<Cron>().is_ok());
    assert!(cron(201).parse::<Cron>().unwrap_err().message.contains("at most 200"));
}

#[test]
fn a_hosts_name_and_a_registrys_scopes() {
    let labels = format!("{}.", text(49)).repeat(5);
    assert_limit(253, |n| format!("{labels}{}", text(n - 250)).parse::<HostRule>().is_ok());
    assert_limit(100, |n| {
        let scopes: Vec<_> = (0..n).map(|number| format!("@s{number}")).collect();
        PackageIndex::new(RegistryKind::Npm, "https://example.org", &scopes).is_ok()
    });
}

#[test]
fn a_git_url_as_it_is_stored_and_a_branchs_ending() {
    let is_taken = |path: String| format!("https://example.org/{path}").parse::<GitUrl>().is_ok();
    assert_limit(2048, |n| is_taken(text(n - 20)));
    // Its escapes make six bytes of the `é`.
    assert_limit(2048, |n| is_taken(format!("é{}", text(n - 26))));
    assert_limit(64, |n| is_own("own", &format!("own-{}", text(n))));
}

#[test]
fn a_relays_url_as_it_is_stored() {
    // Its escapes make six bytes of the `é`.
    assert_limit(2048, |n| {
        format!("wss://example.org/é{}", text(n - 24)).parse::<RelayUrl>().is_ok()
    });
}

#[test]
fn a_pull_requests_title_and_description() {
    assert_limit(200, |n| Description::checked(&"é".repeat(n), "").is_ok());
    assert_limit(30_000, |n| Description::checked("title", &text(n)).is_ok());
}

#[test]
fn a_file_of_mcp_servers() {
    let is_taken = |file: String| mcp_json::read(&file, None, &|_| None).is_ok();
    let server = json!({ "command": "cat" });
    assert_limit(64, |n| is_taken(json!({ "mcpServers": members(n, &server) }).to_string()));
    // Four of the lists and objects are not the filling.
    assert_limit(512, |n| {
        let filling = "[],".repeat(n - 4);
        is_taken(format!(r#"{{/* a */ "mcpServers": {{"a": {server}}}, "more": [{filling}]}}"#))
    });
}

#[test]
fn a_harnesss_form() {
    let form = |count: usize, property: Value, message: &str| {
        let schema = json!({ "properties": members(count, &property) });
        json!({ "message": message, "requestedSchema": schema })
    };
    let words = |count, message: &str| form(count, json!({ "type": "string" }), message);
    let choices = |labels: Vec<String>| Form::read(&form(1, json!({ "enum": labels }), ""));
    assert_limit(20, |n| Form::read(&words(n, "")).is_some());
    assert_limit(50, |n| choices(vec![text(1); n]).is_some());
    let frame = words(1, "").to_string().len();
    assert_limit(256 << 10, |n| Form::read(&words(1, &text(n - frame))).is_some());

    let question = |form: Option<Form>| form.unwrap().question().unwrap().clone();
    assert_limit(4000, |n| question(Form::read(&words(1, &text(n)))).text == text(n));
    assert_limit(300, |n| question(choices(vec![text(n)])).choices[0].label == text(n));
}

#[test]
fn the_plan_of_a_progress_message() {
    let shown = |count: usize, length: usize| {
        let entries = vec![json!({ "content": text(length) }); count];
        let mut reader = WorkReader::default();
        reader.read(&json!({ "sessionUpdate": "plan", "entries": entries }), str::to_owned);
        reader.work("/work").plan
    };
    assert_limit(30, |n| shown(n, 1).len() == n);
    assert_limit(160, |n| shown(1, n)[0].text == text(n));
}

#[test]
fn the_tools_and_folders_of_a_project() {
    assert_limit(32, |n| {
        let lines: String = (0..n).map(|number| format!("tool{number} 1\n")).collect();
        let texts = [(".tool-versions".to_owned(), lines)].into();
        ProjectFiles { paths: vec![], texts }.tools().len() == n
    });
    // The top counts as a folder.
    assert_limit(200, |n| {
        let top = tempfile::tempdir().unwrap();
        for folder in (1..n).map(|number| top.path().join(number.to_string())) {
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("file"), "").unwrap();
        }
        ProjectFiles::of_folder(top.path()).paths.len() == n - 1
    });
}
