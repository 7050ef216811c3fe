//! Start to ready on each real harness, against the same harness with no host.

use std::process::Stdio;
use std::time::{Duration, Instant};

use beehive::acp::{Connection, Incoming};
use beehive::contract::{AcpCall, Exchange, Opening, OpeningStep};
use beehive::keeper::{self, Launcher, Mark};
use beehive::model::agent::selection::Selection;
use beehive::provider::loopback::Loopback;
use beehive::run::{self, LaunchSpec, WorkerFolders};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use secrecy::ExposeSecret;
use tokio_util::task::TaskTracker;

use crate::figures::{Samples, row};
use crate::peer;
use crate::site::{Relay, Site};
use crate::support::{BEEHIVE, Computer, real};

const WARM_UP: usize = 1;
const STARTS: usize = 11;

pub async fn run() {
    compare("claude", "anthropic-messages", "claude-opus-5-5").await;
    for harness in ["codex", "goose", "pi"] {
        compare(harness, "openai-responses", "gpt-5.5").await;
    }
    if peer::program("buzz-agent").is_some_and(|program| program.exists()) {
        compare("buzz-agent", "openai-chat", "gpt-5.5").await;
    }
}

async fn compare(harness: &str, dialect: &str, model: &str) {
    let relay = Relay::start(Computer::blank(), None).await;
    let mut computer = Computer::blank();
    computer.give_real_harnesses();
    let folders = [real::tools()].into_iter().chain(peer::program(""));
    computer.env.push(("BEEHIVE_SEARCH_PATH", std::env::join_paths(folders).unwrap()));
    let site = Site::new(computer, &relay.url(), None).await;
    let provider = Loopback::start("the-real-key").await.unwrap();
    site.computer.add_provider(&provider.url(), dialect).await;
    let runtime =
        ["runtime", "add", "r", "--provider", "p", "--harness", harness, "--model", model];
    site.computer.ok(&runtime).await;
    let agent = site.add_agent("bee", "r").await;
    site.channel(std::slice::from_ref(&agent)).await;

    let layout = site.computer.layout();
    let store = site.computer.store();
    let bare = run::HostContext::new(layout, store, Launcher::new(BEEHIVE.into()), Mark::random());
    let bare = bare.await.unwrap();
    let mut hosted = Samples::default();
    let mut direct = Samples::default();
    for round in 0..WARM_UP + STARTS {
        let began = Instant::now();
        site.client.start(&agent).await.unwrap();
        let took = began.elapsed();
        site.client.stop(&agent).await.unwrap();
        let catalog = bare.catalog.current();
        let selection = Selection::new("r".parse().unwrap());
        let (run, resolved) = catalog.resolve(&agent.name, &selection).await.unwrap();
        let [home, place] = [(); 2].map(|()| bare.scratch().unwrap());
        let folders = WorkerFolders::plain(home.path().into(), place.path().into());
        let mut launch_spec =
            LaunchSpec::of(&bare, agent.key, &run, resolved, folders).await.unwrap();
        let _tools =
            run::open_mcp_servers(&bare, agent.key, &run, &mut launch_spec, &TaskTracker::new())
                .await
                .unwrap();
        let alone = open(&bare, launch_spec).await;
        if round >= WARM_UP {
            hosted.add(took);
            direct.add(alone);
        }
    }
    let hosted = hosted.median();
    let direct = direct.median();
    let more = hosted - direct;
    let share = (hosted / direct - 1.0) * 100.0;
    row(
        format!("Start to ready, {harness}"),
        format!("{hosted:.0} ms, directly {direct:.0} ms: {more:+.0} ms, {share:+.1}%"),
    );
}

/// The same program, environment, tools and calls, with no keeper or sandbox, and the contract's time left out.
async fn open(site: &run::HostContext, launch_spec: LaunchSpec) -> Duration {
    let plan = launch_spec.resolved.plan(&launch_spec.launch).await.unwrap();
    let pass = site.gateway.admit(launch_spec.admission.clone().unwrap());
    let (spec, _temporary) =
        launch_spec.spec(site, &plan, &plan.command, Some(pass.token())).unwrap();
    let keeper::Spec { program, args, env, cwd, .. } = spec;
    let mut command = tokio::process::Command::new(program);
    command.args(args).current_dir(cwd).process_group(0).env_clear();
    command.envs(env.iter().map(|(name, value)| (name, value.expose_secret())));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());

    let began = Instant::now();
    let mut child = command.spawn().unwrap();
    let mut acp = Connection::new(
        child.stdin.take().unwrap(),
        child.stdout.take().unwrap(),
        None,
        Default::default(),
    );
    let params = Connection::initialize_params().to_string();
    let mut step = OpeningStep::Call(AcpCall { method: "initialize".into(), params });
    let mut so_far = Vec::new();
    let mut in_contract = Duration::ZERO;
    while let OpeningStep::Call(call) = step {
        acp.call(&call.method, serde_json::from_str(&call.params).unwrap());
        let answer = loop {
            if let Incoming::Answer(_, answer) = acp.next().await.unwrap().unwrap() {
                break answer.map(|result| result.to_string()).map_err(|error| error.to_string());
            }
        };
        so_far.push(Exchange { call, answer });
        let asked = Instant::now();
        step = launch_spec
            .resolved
            .next_step(&launch_spec.launch, &Opening::New, &so_far)
            .await
            .unwrap();
        in_contract += asked.elapsed();
    }
    let took = began.elapsed() - in_contract;
    killpg(Pid::from_raw(child.id().unwrap() as i32), Signal::SIGKILL).unwrap();
    child.wait().await.unwrap();
    took
}
