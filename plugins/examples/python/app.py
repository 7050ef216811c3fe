"""OpenCode again, in Python and with no SDK: the interface's seven functions as they are."""

import json
from typing import Any

from componentize_py_types import Err, Ok
from wit_world import exports
from wit_world.exports import contract as wit

PREFIX = "gateway/"
SWITCHES = ["OPENCODE_DISABLE_PROJECT_CONFIG", "OPENCODE_DISABLE_MODELS_FETCH"]
TOKENS = ["GATEWAY_TOKEN", "OPENCODE_SERVER_PASSWORD"]


def refusal(cause: wit.Cause, detail: str) -> Err[wit.Refusal]:
    return Err(wit.Refusal(cause, detail, "run `beehive harness list`"))


def result_of(exchange: wit.Exchange) -> Any:
    if isinstance(exchange.answer, Ok):
        return json.loads(exchange.answer.value) or {}
    detail = f"OpenCode refused {exchange.call.method}: {exchange.answer.value}"
    raise refusal(wit.Cause.UNSUPPORTED, detail)


def checked_model(launch: wit.Launch, report: Any) -> str | None:
    """The launch's model if the report names it, and None if it names none."""
    for option in report.get("configOptions") or []:
        if option.get("category") == "model":
            if option.get("currentValue") != PREFIX + launch.model:
                detail = f"OpenCode reports {option.get('currentValue')}, not {launch.model}"
                raise refusal(wit.Cause.WRONG_MODEL, detail)
            return launch.model
    return None


class Contract(exports.Contract):
    def describe(self) -> list[wit.Harness]:
        harness = wit.Harness(
            id="opencode-python",
            label="OpenCode (Python example)",
            template=False,
            programs=[wit.Program("opencode", aliases=[], required=True, probe=None, npm=[])],
            variables=["OPENCODE_CONFIG_CONTENT", *TOKENS, *SWITCHES],
            methods=["session/new"],
            instruction_files=[],
            dialects=[wit.Dialect.OPENAI_CHAT],
            efforts=[],
            permissions=list(wit.Permissions),
            login=None,
            install_hint="install OpenCode's CLI",
            install_url="https://opencode.ai/docs",
        )
        return [harness]

    def define(self, definition: wit.Definition) -> wit.Harness:
        raise refusal(wit.Cause.UNSUPPORTED, "this contract has no templates")

    def assess(self, harness: str, programs: list[wit.Found]) -> wit.Availability:
        if programs:
            return wit.Availability(wit.State.AVAILABLE, None, "")
        return wit.Availability(wit.State.MISSING, None, "`opencode` not found")

    def plan_launch(self, launch: wit.Launch) -> wit.Plan:
        if not isinstance(launch.access, wit.Access_Gateway):
            raise refusal(wit.Cause.UNSUPPORTED, "OpenCode needs a provider")
        gateway = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {
                "baseURL": f"{launch.access.value.url}/v1",
                "apiKey": "{env:GATEWAY_TOKEN}",
            },
            "models": {launch.model: {}},
        }
        config = {
            "provider": {"gateway": gateway},
            "enabled_providers": ["gateway"],
            "model": PREFIX + launch.model,
            "instructions": [f"{launch.home}/profile.md"],
            "permission": "allow" if launch.permissions == wit.Permissions.ALLOW else "ask",
        }
        env: list[tuple[str, wit.Value]] = [
            ("OPENCODE_CONFIG_CONTENT", wit.Value_Text(json.dumps(config))),
            *((name, wit.Value_GatewayToken()) for name in TOKENS),
            *((name, wit.Value_Text("1")) for name in SWITCHES),
        ]
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        files = [
            ("profile.md", launch.profile),
            # With these two it does not fetch its own plugin kit from npm.
            (".config/opencode/package-lock.json", json.dumps(lock)),
            (".config/opencode/node_modules/.keep", ""),
        ]
        return wit.Plan(wit.Command("opencode", ["acp"]), env, placeholders=[], files=files)

    def next_step(
        self, launch: wit.Launch, opening: wit.Opening, so_far: list[wit.Exchange]
    ) -> wit.Step:
        agent = result_of(so_far[0]).get("agentInfo") or {}
        if agent.get("name") != "OpenCode":
            raise refusal(wit.Cause.WRONG_HARNESS, f"{agent.get('name')} is not OpenCode")
        if isinstance(opening, wit.Opening_Load):
            raise refusal(wit.Cause.UNSUPPORTED, "this contract loads no sessions")
        if len(so_far) == 1:
            servers = [
                vars(tool) | {"env": [{"name": name, "value": value} for name, value in tool.env]}
                for tool in launch.tools
            ]
            params = {"cwd": launch.workspace, "mcpServers": servers}
            return wit.Step_Call(wit.Call("session/new", json.dumps(params)))
        session = result_of(so_far[1])
        if "sessionId" not in session:
            raise refusal(wit.Cause.UNSUPPORTED, "the session has no id")
        model, version = checked_model(launch, session), agent.get("version", "unknown")
        return wit.Step_Ready(wit.Evidence(session["sessionId"], model, None, version))

    def watch(self, launch: wit.Launch, update: str) -> None:
        checked_model(launch, json.loads(update))

    def judge(self, launch: wit.Launch, turn: wit.EndedTurn) -> wit.Outcome:
        status = turn.provider_status or 200
        if status == 401:
            return wit.Outcome_NeedsSignIn()
        if status == 429:
            return wit.Outcome_OutOfQuota(None)
        if status >= 500:
            return wit.Outcome_Retry(f"the provider answered {status}")
        ended = isinstance(turn.answer, Ok) and json.loads(turn.answer.value).get("stopReason")
        if status >= 400 or ended != "end_turn":
            return wit.Outcome_Failed(f"the turn ended with {turn.answer.value}")
        return wit.Outcome_Reply(turn.messages[-1] if turn.messages else "")
