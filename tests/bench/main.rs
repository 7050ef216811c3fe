//! `cargo bench [-- NAME…]`. `docs/performance.md` has the method and the figures.
//!
//! It needs Linux, a C compiler, the harnesses that `tests/real` installs, and for the soak libfaketime.
//! Buzz's own `buzz-acp` is measured too when the variables of `tests/buzz` are set.
#![allow(clippy::unwrap_used)]

mod bare;
mod catch_up;
mod channels;
mod day;
mod figures;
mod gateway;
mod harness;
mod idle;
mod mention;
mod peer;
#[path = "../suite/interface/pty.rs"]
pub mod pty;
mod ready;
mod real;
mod scale;
mod service;
mod site;
mod slow_disk;
mod soak;
#[path = "../support/mod.rs"]
pub mod support;
mod traffic;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

type Benchmark = fn() -> LocalBoxFuture<'static, ()>;

const BENCHMARKS: [(&str, Benchmark); 12] = [
    ("mention", || mention::run().boxed_local()),
    ("day", || day::run().boxed_local()),
    ("ready", || ready::run().boxed_local()),
    ("gateway", || gateway::run().boxed_local()),
    ("traffic", || traffic::run().boxed_local()),
    ("slow-disk", || slow_disk::run().boxed_local()),
    ("service", || service::run().boxed_local()),
    ("catch-up", || catch_up::run().boxed_local()),
    ("channels", || channels::run().boxed_local()),
    ("scale", || scale::run().boxed_local()),
    ("idle", || idle::run().boxed_local()),
    ("soak", || soak::run().boxed_local()),
];

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|name| name != "--bench").collect();
    match names.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [harness::ARGUMENT] => return harness::serve(),
        // The soak installs this program as `goose`.
        ["acp"] => return soak::goose::serve(),
        ["--version"] => return println!("{}", soak::goose::VERSION),
        // A harness that is opened directly reaches its tools through this program.
        ["pipe", socket] => return drop(beehive::run::pipe(socket.as_ref())),
        _ => {}
    }
    let known = BENCHMARKS.map(|(name, _)| name);
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!(
            "There is no benchmark `{unknown}`. Run `cargo bench -- NAME` with one of {known:?}."
        );
        std::process::exit(2);
    }
    beehive::service::raise_file_limit();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for (name, run) in BENCHMARKS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            runtime.block_on(run());
        }
    }
}
