//! Taking figures, and printing them.

use std::fmt::Display;
use std::time::Duration;

use crate::support::processes::descendants;

pub fn row(measure: impl Display, figure: impl Display) {
    println!("| {measure} | {figure} |");
}

/// Durations, in milliseconds.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn add(&mut self, time: Duration) {
        self.add_seconds(time.as_secs_f64());
    }

    pub fn add_seconds(&mut self, seconds: f64) {
        self.0.push(seconds * 1000.0);
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn with_worst(&self) -> String {
        format!("median {:.0} ms, worst {:.0} ms", self.median(), self.percentile(100))
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }
}

impl Display for Samples {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "median {:.2} ms, p99 {:.2} ms", self.median(), self.percentile(99))
    }
}

/// What Linux says of a process.
#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    /// Heap, stacks and written data: what no other process can share.
    pub fn private_kib(self) -> f64 {
        self.memory("Anonymous:")
    }

    /// With all its descendants.
    pub fn tree_private_kib(self) -> f64 {
        descendants(self.0).into_iter().map(Self).chain([self]).map(Self::private_kib).sum()
    }

    pub fn resident_kib(self) -> f64 {
        self.memory("Rss:")
    }

    /// Of all threads, also those that have ended.
    pub fn cpu(self) -> Duration {
        let stat = self.read("stat");
        let times = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        Duration::from_millis(10 * times.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
    }

    /// The entries of `fd` or `task`.
    pub fn count(self, folder: &str) -> usize {
        std::fs::read_dir(format!("/proc/{}/{folder}", self.0)).unwrap().count()
    }

    /// One that has ended has none.
    fn memory(self, field: &str) -> f64 {
        let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", self.0));
        let rollup = rollup.unwrap_or_default();
        let value = rollup.lines().find_map(|line| line.strip_prefix(field));
        value.map_or(0.0, |value| value.trim_end_matches("kB").trim().parse().unwrap())
    }

    fn read(self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap()
    }
}
