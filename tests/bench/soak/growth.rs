//! All that a host could use more of as it ages.

use std::fmt::{self, Display};
use std::path::Path;

use crate::site::Site;
use crate::support::processes::descendants;

/// How much of each thing a host uses.
#[derive(Clone, Copy)]
pub struct Footprint([Measure; 6]);

#[derive(Clone, Copy)]
struct Measure {
    unit: &'static str,
    amount: f64,
    /// How far it swings from day to day, as with the workers that happen to be awake.
    swing: f64,
}

impl Footprint {
    pub async fn of(site: &Site) -> Self {
        let (service, layout) = (site.service().await, site.computer.layout());
        let conversations = layout.conversations().read_dir().unwrap();
        let measures = [
            ("MiB private", service.private_kib() / 1024.0, 2.0),
            ("descriptors", service.count("fd") as f64, 32.0),
            ("threads", service.count("task") as f64, 16.0),
            ("processes", descendants(service.0).len() as f64, 24.0),
            ("conversations", conversations.count() as f64, 10.0),
            ("MiB on disk", size(layout.root()) as f64 / f64::from(1 << 20), 4.0),
        ];
        Self(measures.map(|(unit, amount, swing)| Measure { unit, amount, swing }))
    }

    /// A quarter more passes, since some things stay by design: usage records, the service's log,
    /// and the conversation of a push that was interrupted.
    pub fn assert_level_with(&self, earlier: &Self) {
        for (Measure { unit, amount, swing }, then) in self.0.iter().zip(earlier.0) {
            let before = then.amount;
            assert!(*amount <= 1.25 * before + swing, "{before:.1} {unit} grew to {amount:.1}");
        }
    }
}

impl Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rounded = |it: Measure| format!("{} {}", (it.amount * 10.0).round() / 10.0, it.unit);
        f.write_str(&self.0.map(rounded).join(", "))
    }
}

/// Files come and go meanwhile. Links are not followed.
fn size(path: &Path) -> u64 {
    let Ok(found) = path.symlink_metadata() else { return 0 };
    if !found.is_dir() {
        return found.len();
    }
    path.read_dir().into_iter().flatten().flatten().map(|entry| size(&entry.path())).sum()
}
