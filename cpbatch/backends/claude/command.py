"""The arguments, settings and first message of an isolated CLI process."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cpbatch.backends.claude.environment import Login
from cpbatch.records import Call
from cpbatch.task.schema import schema

_ISOLATION = (
    *("--strict-mcp-config", "--setting-sources", "", "--disable-slash-commands"),
    *("--no-session-persistence", "--safe-mode"),
)
_STREAMS = (
    "--input-format",
    "stream-json",
    "--output-format",
    "stream-json",
    "--verbose",
    "--include-partial-messages",
)
_SWITCHED_ON = (
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
    "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
    "DISABLE_AUTO_COMPACT",
    "DISABLE_AUTOUPDATER",
)
# Each of these changes a call, and `~/.claude.json` can set it even though the environment does not.
_CLEARED = (
    *("CLAUDE_CODE_EXTRA_BODY", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_RETRY_WATCHDOG", "CLAUDE_CODE_EFFORT_LEVEL"),
    *(
        "CLAUDE_CODE_DISABLE_THINKING",
        "CLAUDE_CODE_DISABLE_ADAPTIVE_THINKING",
        "MAX_THINKING_TOKENS",
        "CLAUDE_CODE_SHELL_PREFIX",
    ),
    *("MAX_STRUCTURED_OUTPUT_RETRIES", "ANTHROPIC_BETAS", "ENABLE_PROMPT_CACHING_1H", "FORCE_PROMPT_CACHING_5M"),
    *(f"ANTHROPIC_DEFAULT_{family}_MODEL" for family in ("HAIKU", "SONNET", "OPUS", "FABLE")),
)


@dataclass(frozen=True)
class Workplace:
    """Where an agent works."""

    folder: Path
    tools: tuple[str, ...]
    max_turns: int
    shell: Path | None = None
    """A stand-in for bash that enters the sandbox. The CLI's notes to its commands go into `tmp`, beside it."""

    @property
    def arguments(self) -> list[str]:
        arguments = ["--restricted", "--tools", ",".join(self.tools), "--max-turns", str(self.max_turns)]
        arguments += ["--permission-mode", "acceptEdits", "--permission-prompts", "none"]
        return arguments + ["--allowedTools", "Bash"] * ("Bash" in self.tools)

    @property
    def variables(self) -> dict[str, str]:
        shell = (
            {"CLAUDE_CODE_SHELL": self.shell, "CLAUDE_CODE_TMPDIR": self.shell.with_name("tmp")} if self.shell else {}
        )
        return {name: str(value) for name, value in (shell | {"WORK_DIR": self.folder}).items()}


@dataclass(frozen=True)
class Launch:
    """All that is fixed when a process starts. Calls with an equal launch can share one."""

    model: str
    effort: str | None
    system: str
    schema: str | None
    max_tokens: int | None
    cache: str | None
    workplace: Workplace | None

    @classmethod
    def of(cls, call: Call, workplace: Workplace | None = None) -> Self:
        return cls(call.model, call.effort, call.system, call.schema, call.max_tokens, call.cache.whole, workplace)

    def prepare(self, login: Login, folder: Path) -> tuple[list[str], dict[str, str]]:
        """The arguments and the environment. Long texts go into files in `folder`, the process's own."""
        pinned = dict.fromkeys(_CLEARED, "") | dict.fromkeys(_SWITCHED_ON, "1") | login.overrides
        # With no retries the CLI does not tell the server's delay. Its one retry is announced, and stopped there.
        pinned["CLAUDE_CODE_MAX_RETRIES"] = "1"
        pinned["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(self.max_tokens or "")
        pinned["CLAUDE_CODE_PROMPT_CACHE_TTL"] = self.cache or ""
        pinned["DISABLE_PROMPT_CACHING"] = "" if self.cache else "1"
        pinned |= self.workplace.variables if self.workplace else {}
        settings = {"switchModelsOnFlag": False, "crossSessionInbound": "refuse", "env": pinned}
        if login.key_helper:
            settings["apiKeyHelper"] = login.key_helper
        (folder / "settings.json").write_text(json.dumps(settings), "utf-8")
        (folder / "system.txt").write_bytes(self.system.encode())
        arguments = ["-p", "--model", self.model, *_STREAMS, *_ISOLATION, "--settings", str(folder / "settings.json")]
        arguments += self.workplace.arguments if self.workplace else ["--tools", "", "--max-turns", "5"]
        if self.system or not self.workplace:  # without one, the CLI sends its own prompt for a coding agent
            arguments += ["--system-prompt-file", str(folder / "system.txt")]
        arguments += ["--effort", self.effort] if self.effort else []
        arguments += ["--json-schema", schema(self.schema).sent_text] if self.schema else []
        environment = login.variables | {name: value for name, value in pinned.items() if value}
        return arguments, environment | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))


def user_message(call: Call, uuid: str) -> dict[str, Any]:
    content: Any = call.prompt
    if split := call.cache.split:
        mark = {"type": "ephemeral"} | ({"ttl": "1h"} if call.cache.whole == "1h" else {})
        content = [
            {"type": "text", "text": call.prompt[:split], "cache_control": mark},
            {"type": "text", "text": call.prompt[split:]},
        ]
    # Without `client_composed`, "@path" in a prompt sends that file and "/clear" is a command.
    return {"type": "user", "uuid": uuid, "client_composed": True, "message": {"role": "user", "content": content}}
