//! From executing the service to its being ready, and to its having loaded its runtime's contract.

use std::time::Instant;

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::figures::{Samples, row};
use crate::site::add_runtime;
use crate::support::{Computer, soon};

const STARTS: usize = 21;

pub async fn run() {
    let computer = Computer::new().await;
    add_runtime(&computer, None).await;
    for (cache, is_cold) in [("cached", false), ("cold cache", true)] {
        let mut times = [Samples::default(), Samples::default()];
        for _ in 0..STARTS {
            if is_cold {
                std::fs::remove_dir_all(computer.layout().cache()).unwrap();
            }
            let began = Instant::now();
            let mut service = computer.command(&["service", "run"]).spawn().unwrap();
            let mut log = BufReader::new(service.stderr.take().unwrap()).lines();
            for (words, samples) in ["is ready", "are loaded"].into_iter().zip(&mut times) {
                let logged =
                    async { while !log.next_line().await.unwrap().unwrap().contains(words) {} };
                soon(words, logged).await;
                samples.add(began.elapsed());
            }
            computer.ok(&["service", "stop"]).await;
            service.wait().await.unwrap();
        }
        let [ready, loaded] = times.map(|samples| samples.median());
        row(
            format!("Service start, {cache}"),
            format!("ready in {ready:.0} ms, the contract loaded in {loaded:.0} ms"),
        );
    }
}
