"""Proves, against the stand-in API, that a binary leaks nothing and that rewinding leaves nothing behind."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs
from msgspec import Struct

from cpbatch.backends.children import Children
from cpbatch.backends.claude.command import Launch
from cpbatch.backends.claude.environment import Login
from cpbatch.backends.claude.events import Transcript
from cpbatch.backends.claude.locate import Binary
from cpbatch.backends.claude.process import Exited, Process
from cpbatch.backends.standin import Request, Response, StandIn, rehearse
from cpbatch.errors import SetupError
from cpbatch.records import Cache, Call, digest
from cpbatch.store import files
from cpbatch.version import __version__

T = TypeVar("T")

SYSTEM = "Your system prompt."
_SCHEMA = '{"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}'
_TIME_LIMIT = 120


class Probe(Struct):
    """What a binary makes of a model name, an effort and a schema."""

    model: str
    effort: str | None
    priced: bool


class Proof(Struct):
    reusable: bool
    additions: list[str]
    """The text that the CLI sends besides the system prompt and the prompt."""
    probes: dict[str, Probe] = {}


class Prover:
    """Remembers what it learns of a binary in the user's cache folder."""

    def __init__(self, binary: Binary, children: Children) -> None:
        self.binary = binary
        self._children = children
        name = digest(__version__, binary.version, binary.stamp)
        self._path = platformdirs.user_cache_path("cpbatch") / "proofs" / f"{name}.json"
        self._proof: Proof | None = None
        with suppress(OSError, ValueError):
            self._proof = msgspec.json.decode(self._path.read_bytes(), type=Proof)

    async def proof(self, *, again: bool = False) -> Proof:
        """Raises SetupError if a canary leaks."""
        if again or self._proof is None:
            self._proof = await self._prove()
            self._save()
        return self._proof

    async def probe(self, model: str, effort: str | None, schema: str | None) -> Probe:
        probes = (await self.proof()).probes
        if (key := digest(model, effort, schema)) not in probes:
            call = Call(model=model, effort=effort, schema=schema, prompt="Hello.")
            trial = _Trial(self.binary, self._children)
            await trial.run(call)
            sent = trial.requests[0].body.get("output_config", {}).get("effort")
            probes[key] = Probe(trial.model or model, sent, trial.priced)
            self._save()
        return probes[key]

    def _save(self) -> None:
        with suppress(OSError):  # without a cache, the next run proves it again
            self._path.parent.mkdir(parents=True, exist_ok=True)
            files.replace(self._path, [files.pretty(self._proof)], sync=False)

    async def _prove(self) -> Proof:
        cwd = self._children.folder()
        (cwd / "CLAUDE.md").write_text("CANARY-project-instructions")
        (cwd / "notes.txt").write_text("CANARY-file-named-in-a-prompt")
        first = "/help ultrathink and remember this\n@notes.txt"
        second = f"/clear\n@{cwd / 'notes.txt'} "
        reusable = True
        additions: list[str] = []
        # Both shapes of call: plain text with no cache marks, and a schema with all of them.
        for schema, cache in ((None, Cache()), (_SCHEMA, Cache(split=len("/clear\n"), whole="1h"))):
            calls = [Call(model="sonnet", system=SYSTEM, prompt=p, schema=schema, cache=cache) for p in (first, second)]
            reused, fresh = (_Trial(self.binary, self._children, cwd) for _ in range(2))
            await _both(reused.run(*calls), fresh.run(calls[1]))
            for trial, call in zip((reused, fresh), calls, strict=True):
                trial.check_isolation(call)
            reusable &= len(reused.requests) == 2 and _comparable(reused.requests[1]) == _comparable(fresh.requests[0])
            additions = additions or _additions(fresh.requests[0], second, cwd)
        return Proof(reusable, additions)


class _Trial:
    """One process, with canaries planted in each place that the CLI reads by default."""

    def __init__(self, binary: Binary, children: Children, cwd: Path | None = None) -> None:
        self.requests: list[Request] = []
        self.model: str | None = None
        self.priced = False
        self._binary, self._children = binary, children
        self._home, self._cwd = children.folder(), cwd or children.folder()

    async def run(self, *calls: Call) -> None:
        self._plant()
        process = Process(self._binary, Launch.of(calls[0]), self._children)
        try:
            with StandIn(self._respond) as server:
                async with asyncio.timeout(_TIME_LIMIT):
                    await process.start(Login.dummy(os.environ, self._home, server.url), self._cwd)
                    record = await process.ask(Transcript(calls[0]))
                    for call in calls[1:]:
                        with suppress(Exited):
                            if await process.rewind():
                                await process.ask(Transcript(call))
        except (Exited, TimeoutError, OSError) as error:
            raise self._refusal(f"stopped in a trial call: {error or 'no answer'}") from None
        finally:
            await process.end()
        if not self.requests:
            raise self._refusal(f"did not send a trial prompt to the API: {record.error}")
        self.model, self.priced = process.model, record.cost_usd is not None

    def check_isolation(self, call: Call) -> None:
        request = self.requests[0]
        leaks = set(re.findall(r"CANARY-([\w-]+)", json.dumps([[r.headers, r.body] for r in self.requests])))
        leaks |= {"hooks"} if any(self._home.glob("hook-ran*")) else set()
        leaks |= {"tools"} if len(request.body.get("tools", [])) > bool(call.schema) else set()
        leaks |= {"changes-to-the-prompt"} if request.prompt != call.prompt else set()
        if leaks:
            raise self._refusal("failed the isolation proof. It let through: " + ", ".join(sorted(leaks)))

    def _refusal(self, problem: str) -> SetupError:
        hint = "Nothing was sent to Anthropic. To use another version of the CLI, name it with --claude."
        return SetupError(f"Claude Code {self._binary.version} {problem}", self._binary.path, hint)

    def _respond(self, request: Request) -> Response:
        self.requests.append(request)
        return rehearse(request)

    def _plant(self) -> None:
        hook = [{"hooks": [{"type": "command", "command": f'echo CANARY-hooks > "{self._home / "hook-ran"}"'}]}]
        overrides = {
            "ANTHROPIC_API_KEY": "CANARY-api-key",
            "ANTHROPIC_AUTH_TOKEN": "CANARY-auth-token",
            "CLAUDE_CODE_EXTRA_BODY": '{"extra": "CANARY-extra-body"}',
        }
        project = re.sub(r"[^A-Za-z0-9]", "-", str(self._cwd.resolve()))
        planted = {
            "CLAUDE.md": "CANARY-user-instructions",
            "skills/canary/SKILL.md": "---\nname: canary\ndescription: CANARY-skills\n---\n",
            f"projects/{project}/memory/MEMORY.md": "CANARY-memory",
            "settings.json": json.dumps({"language": "CANARY-settings", "hooks": {"UserPromptSubmit": hook}}),
            ".claude.json": json.dumps({"env": overrides}),
        }
        for name, text in planted.items():
            (path := self._home / ".claude" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")


async def _both(first: Awaitable[T], second: Awaitable[T]) -> None:
    """Wait for both even if one fails, so that neither leaves its process behind."""
    for outcome in await asyncio.gather(first, second, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


def _comparable(request: Request) -> object:
    return {key: value for key, value in request.body.items() if key != "metadata"}, request.headers.get(
        "anthropic-beta"
    )


def _additions(request: Request, prompt: str, cwd: Path) -> list[str]:
    texts = []
    for content in (request.body["system"], *(message["content"] for message in request.body["messages"])):
        texts += [content] if isinstance(content, str) else [block["text"] for block in content]
    return [text.replace(str(cwd), str(working_folder())) for text in texts if text not in (SYSTEM, prompt)]


def working_folder() -> Path:
    """The CLI tells the model its folder, so every run uses the same empty one."""
    return platformdirs.user_cache_path("cpbatch") / "empty"
