//! A turn ends in the right way, whatever its harness, its provider and its caller do.

mod frames;
mod opening;
mod requests;
mod waiting;

use crate::mentions::Scene;

impl Scene {
    /// Puts a file into the harness's home.
    fn give_harness(&self, name: &str, text: &str) {
        std::fs::write(self.computer.home_file(self.agent, name), text).unwrap();
    }
}
