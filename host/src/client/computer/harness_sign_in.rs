//! A harness's own sign-in, for a runtime with no provider.

use super::ThisComputer;
use crate::client::target::Agent;
use crate::keeper::{Launcher, Mark};
use crate::model::{Error, Result};
use crate::run::{HostContext, LaunchSpec, WorkerFolders, use_operators_network};
use crate::store::files::private_folder;

impl ThisComputer {
    /// Runs the vendor's sign-in on this terminal, in the home that its conversations share it from.
    pub async fn sign_in(&self, agent: &Agent) -> Result<()> {
        self.run_sign_in(agent).await.map_err(|error| error.about(&agent.name))
    }

    async fn run_sign_in(&self, agent: &Agent) -> Result<()> {
        let elsewhere = || {
            Error::invalid(
                format!("{} is on another host", agent.name),
                format!("run this command on `{}`", agent.host.name),
            )
        };
        let slot = self.store.slot(agent.key)?.ok_or_else(elsewhere)?;
        let context = HostContext::new(
            self.layout.clone(),
            self.store.clone(),
            Launcher::current(),
            Mark::random(),
        )
        .await?;
        let (run, resolved) =
            context.catalog.current().resolve(&slot.name, slot.selection()).await?;
        let Some(command) = resolved.harness.login.clone().filter(|_| run.provider.is_none())
        else {
            let message =
                format!("the runtime `{}` does not use a harness's own sign-in", run.runtime.name);
            return Err(Error::refused(
                message,
                "run `beehive provider set-key PROVIDER`, or add a runtime with no `--provider`",
            ));
        };
        let home = self.layout.home(slot.agent);
        private_folder(&home)?;
        let place = context.scratch()?;
        let folders = WorkerFolders::plain(home, place.path().into());
        let launch_spec = LaunchSpec::of(&context, slot.agent, &run, resolved, folders).await?;
        let (mut spec, _temporary) = launch_spec.spec(
            &context,
            &launch_spec.resolved.plan(&launch_spec.launch).await?,
            &command,
            None,
        )?;
        // The operator's browser calls back to a loopback port that the harness chooses.
        use_operators_network(&context, &mut spec);
        let exit = context.launcher.interactive(spec).await?;
        if !exit.success() {
            return Err(Error::needs_sign_in(
                format!("the sign-in {exit}"),
                format!("run `beehive agent login {}` again", agent.name),
            ));
        }
        // That releases the mentions that were held for it.
        self.store.touch_catalog()
    }
}
