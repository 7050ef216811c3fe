//! The figures of `docs/limits.md`, each met, passed by one and passed by far, with memory capped.

mod commands;
mod floods;
mod lines;
mod peers;
mod turns;
mod values;

use std::fs::File;
use std::process::Stdio;

use tokio::process::Command;

use crate::assert_has;
use crate::mentions::Scene;
use crate::support::{BEEHIVE, Computer, Ran, repository, soon};

/// Of each process's heap and stacks. Address space cannot be capped, since Wasmtime reserves gigabytes.
const MEMORY_KIB: u32 = 512 * 1024;

/// The first figure in the page's row for `what`.
#[track_caller]
fn stated(what: &str) -> usize {
    let page = std::fs::read_to_string(repository().join("docs/limits.md")).unwrap();
    let start = format!("| {what} | ");
    let rows: Vec<_> = page.lines().filter_map(|row| row.strip_prefix(&start)).collect();
    let [row] = rows[..] else { panic!("the page has {} rows for {what:?}", rows.len()) };
    let mut words = row.split(' ').map(|word| word.trim_end_matches([',', ';']));
    let figure: usize = words.next().unwrap().replace(',', "").parse().unwrap();
    match words.next().unwrap() {
        "KiB" => figure << 10,
        "MiB" => figure << 20,
        "GiB" => figure << 30,
        _ => figure,
    }
}

fn text(length: usize) -> String {
    "x".repeat(length)
}

/// `json`, filled up to `size` bytes with spaces.
fn padded(json: &str, size: usize) -> String {
    json.to_owned() + &" ".repeat(size - json.len())
}

impl Computer {
    /// Runs a command with the file `input` as its standard input. Past the cap it aborts, which no
    /// test takes for a refusal. A service that it starts inherits the cap.
    async fn capped(&self, args: &[&str], input: &str) -> Ran {
        self.capped_as(BEEHIVE, args, input).await
    }

    async fn capped_as(&self, program: &str, args: &[&str], input: &str) -> Ran {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!(r#"ulimit -d {MEMORY_KIB} && exec "$0" "$@""#), program]);
        shell.args(args).env_clear().envs(self.env.clone()).current_dir(self.path(""));
        // Threads' stacks count, so their number must not follow the computer's cores.
        shell.envs([("TOKIO_WORKER_THREADS", "2"), ("RAYON_NUM_THREADS", "2")]);
        shell.stdin(Stdio::from(File::open(input).unwrap())).kill_on_drop(true);
        let command = format!("{:.100}", args.join(" "));
        let output = soon(&command, shell.output()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        Ran { command, code: output.status.code(), stdout, stderr }
    }

    pub async fn start_capped(&self) {
        self.capped(&["service", "start"], "/dev/null").await.ok();
    }
}

impl Scene {
    async fn capped(flags: &[&str]) -> Self {
        let computer = Computer::new().await;
        computer.start_capped().await;
        Self::on(computer, flags).await
    }
}

#[tokio::test]
async fn the_page_has_each_settings_default() {
    let settings = Computer::blank().json(&["limit", "list"]).await;
    assert_has!(settings, "workers");
    for setting in settings.as_array().unwrap() {
        let unit = if setting.to_string().contains("MiB") { 1 << 20 } else { 1 };
        let figure = stated(&format!("`{}`", setting["name"].as_str().unwrap()));
        assert_eq!(setting["default"], figure / unit, "{setting}");
    }
}
