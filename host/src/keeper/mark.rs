//! The number by which a tree's processes are found, without a stored PID.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

/// The low bits count trees; they are zero in a host's mark.
const TREE: u64 = (1 << 24) - 1;

/// A number that every process of one life of a host inherits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark(pub(super) u64);

impl Mark {
    pub fn random() -> Self {
        // Far above any limit that a person sets, and below "unlimited".
        Self(rand::random_range(1 << 56..1 << 63) & !TREE)
    }

    /// A mark for one more tree of this host.
    pub(super) fn branch(self) -> Self {
        static TREES: AtomicU64 = AtomicU64::new(0);
        Self(self.0 & !TREE | (TREES.fetch_add(1, Ordering::Relaxed) % TREE + 1))
    }

    /// Whether a process that carries `number` belongs to this host or tree.
    pub(super) fn covers(self, number: u64) -> bool {
        number == self.0 || number & !TREE == self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_covers_its_trees_and_a_tree_only_itself() {
        let host = Mark::random();
        let first = host.branch();
        let second = host.branch();
        assert!(host.covers(first.0) && host.covers(second.0) && first.covers(first.0));
        assert!(!first.covers(second.0) && !first.covers(host.0));
        assert!(!Mark::random().covers(first.0) && !host.covers(u64::MAX) && !host.covers(0));
    }
}
