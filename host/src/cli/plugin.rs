//! `beehive plugin`.

use std::path::PathBuf;

use super::Terminal;
use crate::client::Client;
use crate::model::Result;
use crate::store::Layout;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make the component of a contract
    Build {
        /// The crate's folder, or a core module that is already built
        dir: PathBuf,
        /// Where to write the component [default: DIR/plugin.wasm]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

impl Args {
    pub async fn run(self, layout: Layout, terminal: &Terminal) -> Result<()> {
        match self.command {
            Command::Build { dir, out } => {
                let built = Client::browse(layout)?.build_plugin(&dir, out).await?;
                terminal.show(&built, || {
                    format!("Built {}\nsha256 {}", built.path.display(), built.digest)
                })
            }
        }
    }
}
