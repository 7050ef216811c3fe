//! `beehive provider`.

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub async fn run(
        self,
        _: crate::store::Layout,
        _: &super::Terminal,
    ) -> crate::model::Result<()> {
        Err(crate::model::Error::system("this command is not built yet"))
    }
}
