//! A worker's MCP servers: the host's own, and those of the operator's that the owner selected.

use std::sync::Arc;

use futures_util::TryStreamExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::events::ToolCall;
use super::{HostContext, LaunchSpec, WorkerSockets};
use crate::contract;
use crate::keeper::{Pipes, Sandbox, Spec};
use crate::model::agent::selection::{Driver, Run};
use crate::model::buzz::tools::{BRIDGED, BUILT_IN, SERVER, Tool};
use crate::model::catalog::tool_server::ToolServer;
use crate::model::text::line;
use crate::model::{Context, Key, Result};
use crate::vault::SecretId;

/// Bytes in one request to the host's own server.
const REQUEST_LIMIT: usize = 1 << 20;

/// Where a worker's tool calls go. The receiver lasts as long as a turn.
pub type ToolRoute = watch::Sender<Option<mpsc::Sender<ToolCall>>>;

/// Opens the run's servers, and names them in `recipe`.
pub fn open_mcp_servers(
    context: &Arc<HostContext>,
    agent: Key,
    run: &Run,
    launch_spec: &mut LaunchSpec,
    tracker: &TaskTracker,
) -> Result<(WorkerSockets, ToolRoute)> {
    let (mut sockets, route) = (WorkerSockets::new(context, tracker)?, ToolRoute::default());
    let tools = if run.selection.driver == Driver::BuzzAcp { BRIDGED } else { BUILT_IN };
    let server = Server { tools, turn: route.subscribe() };
    let mut servers = vec![(
        SERVER.to_owned(),
        sockets.open(move |stream, closing| server.clone().talk(stream, closing))?,
    )];
    for name in &run.selection.tools {
        let (context, run, server) = (
            context.clone(),
            Arc::new(run.clone()),
            Arc::new(context.store.require::<ToolServer>(name)?),
        );
        let socket = sockets.open(move |stream, closing| {
            let (context, run, server) = (context.clone(), run.clone(), server.clone());
            async move {
                if let Err(error) = host(&context, agent, &run, &server, stream, closing).await {
                    context
                        .log(agent, format!("the tool server `{}` failed: {error}", server.name));
                }
            }
        });
        servers.push((name.to_string(), socket?));
    }
    for (name, socket) in servers {
        let (command, args) = (
            context.binary.display().to_string(),
            vec!["pipe".into(), socket.display().to_string()],
        );
        launch_spec.launch.tools.push(contract::ToolServerCommand {
            name,
            command,
            args,
            env: vec![],
        });
    }
    launch_spec.readable.push(context.binary.clone());
    launch_spec.sockets.clone_from(&sockets.paths);
    Ok((sockets, route))
}

#[derive(Clone)]
struct Server {
    tools: &'static [Tool],
    turn: watch::Receiver<Option<mpsc::Sender<ToolCall>>>,
}

impl Server {
    async fn talk(self, stream: UnixStream, closing: CancellationToken) {
        let (incoming, outgoing) = stream.into_split();
        // The library would read a line of any length.
        let lines = FramedRead::new(incoming, LinesCodec::new_with_max_length(REQUEST_LIMIT));
        let incoming = StreamReader::new(
            lines.map_ok(|line| bytes::Bytes::from(line + "\n")).map_err(std::io::Error::other),
        );
        let talking = async { self.serve((incoming, outgoing)).await.ok()?.waiting().await.ok() };
        closing.run_until_cancelled(talking).await;
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let identity = Implementation::new("beehive", env!("CARGO_PKG_VERSION"));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(identity)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |tool: &Tool| {
            let schema = tool.schema().as_object().cloned().unwrap_or_default();
            let mut described = rmcp::model::Tool::new(tool.name, tool.description, schema);
            described.annotations = Some(ToolAnnotations::new().read_only(tool.only_reads));
            described
        };
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let ((result, answered), turn) = (oneshot::channel(), self.turn.borrow().clone());
        let answer = async {
            let arguments = Value::from(request.arguments.unwrap_or_default());
            let call = ToolCall { name: request.name.into(), arguments, result };
            turn?.send(call).await.ok().and(answered.await.ok())
        };
        let result = match answer.await {
            Some(Ok(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Some(Err(error)) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
            None => CallToolResult::error(vec![ContentBlock::text(
                "these tools work only during a turn",
            )]),
        };
        Ok(result.into())
    }
}

/// Runs an operator's server for one connection, under a keeper and in a sandbox of its own.
async fn host(
    context: &HostContext,
    agent: Key,
    run: &Run,
    server: &ToolServer,
    mut stream: UnixStream,
    closing: CancellationToken,
) -> Result<()> {
    let mut values: Vec<String> = Vec::new();
    if !server.variables.is_empty() {
        let stored = context.vault.read(SecretId::Tool(server.credential)).await?;
        values = stored.expose_secret().split('\n').map(Into::into).collect();
    }
    let home = context.scratch()?;
    let base = [
        ("HOME", home.path().display().to_string()),
        ("TMPDIR", home.path().display().to_string()),
        ("PATH", server.search_path.clone()),
    ];
    let variables = server
        .variables
        .iter()
        .cloned()
        .zip(values.iter().map(|value| SecretString::from(value.as_str())));
    let env = base
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()))
        .chain(variables)
        .collect();
    let sandbox = Sandbox {
        write: vec![context.layout.workspace(agent, run), home.path().into()],
        read: server.readable.clone(),
        sockets: vec![],
    };
    let (program, args) = (server.program.clone(), server.args.iter().map(Into::into).collect());
    // It starts in its own folder, since the agent can plant settings in the workspace.
    let spec = Spec {
        program,
        args,
        env,
        cwd: home.path().into(),
        mark: context.mark,
        sandbox: Some(sandbox),
    };
    let (keeper, Pipes { mut stdin, mut stdout, mut stderr }) =
        context.launcher.spawn(spec).await?;
    let ((mut incoming, mut outgoing), mut tail) = (stream.split(), Vec::new());
    let complaints = async {
        tokio::io::copy(&mut tokio::io::AsyncReadExt::take(&mut stderr, 2000), &mut tail).await?;
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await
    };
    let ended = tokio::select! {
        () = closing.cancelled() => None,
        _ = tokio::io::copy(&mut incoming, &mut stdin) => None,
        (_, _, exit) = async { tokio::join!(tokio::io::copy(&mut stdout, &mut outgoing), complaints, keeper.exited()) } => Some(exit),
    };
    keeper.stop().await;
    let said = values
        .iter()
        .filter(|value| !value.is_empty())
        .fold(String::from_utf8_lossy(&tail).into_owned(), |said, value| {
            said.replace(value, "[value]")
        });
    ended
        .filter(|exit| !exit.success())
        .map_or(Ok(()), Err)
        .map_err(|exit| exit.to_string())
        .context(format_args!("after writing `{}`", line(&said, 500)))
}
