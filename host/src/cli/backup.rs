//! `beehive backup` and `restore`.

#[derive(clap::Args)]
pub struct Backup {}

impl Backup {
    pub async fn run(
        self,
        _: crate::store::Layout,
        _: &super::Terminal,
    ) -> crate::model::Result<()> {
        Err(crate::model::Error::system("this command is not built yet"))
    }
}

#[derive(clap::Args)]
pub struct Restore {}

impl Restore {
    pub async fn run(
        self,
        _: crate::store::Layout,
        _: &super::Terminal,
    ) -> crate::model::Result<()> {
        Err(crate::model::Error::system("this command is not built yet"))
    }
}
