"""Finding the CLI, without a shell."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cpbatch.backends.claude.environment import basics
from cpbatch.errors import SetupError

OLDEST = (2, 1, 248)  # before it, `client_composed` is ignored, and `@path` in a prompt sends that file
_NAME = "claude.exe" if sys.platform == "win32" else "claude"
_BEHIND_NPM_SHIM = "node_modules/@anthropic-ai/claude-code/bin/claude.exe"


@dataclass(frozen=True)
class Binary:
    path: Path
    version: str
    stamp: tuple[str, int, int]

    @classmethod
    def at(cls, path: Path) -> Self:
        try:
            stamp = _stamp(path)
            answer = subprocess.run(
                [path, "--version"], env=basics(os.environ), stdin=subprocess.DEVNULL, capture_output=True, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SetupError(f"this program does not run: {error}", path) from None
        if not (found := re.search(rb"(\d+)\.(\d+)\.(\d+)", answer.stdout)):
            raise SetupError("this program does not report a version, as Claude Code would", path)
        version = found[0].decode()
        if tuple(map(int, found.groups())) < OLDEST:
            raise SetupError(
                f"Claude Code {version} is too old to send prompts verbatim",
                path,
                f"Run `claude update`: cpbatch needs {'.'.join(map(str, OLDEST))} or later.",
            )
        return cls(path, version, stamp)

    def was_replaced(self) -> bool:
        return _stamp(self.path) != self.stamp


def _stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def locate(given: str | os.PathLike[str] | None) -> Path:
    if given := given or os.environ.get("CPBATCH_CLAUDE"):
        path = Path(shutil.which(given) or given).expanduser()
        if not path.is_file():
            raise SetupError("there is no such program", given, "Check --claude and CPBATCH_CLAUDE.")
        if (program := _real_program(path)) is None:
            raise SetupError("a batch file would mangle the arguments", given, "Name the claude.exe that it runs.")
        return program
    for candidate in _candidates():
        if candidate.is_file() and (program := _real_program(candidate)):
            return program
    raise SetupError(
        "Claude Code is not installed, or not on PATH",
        hint="Install it (https://code.claude.com/docs/en/setup), or name it with --claude.",
    )


def bundled() -> Path | None:
    """The copy inside the claude-agent-sdk package, if that is installed."""
    spec = importlib.util.find_spec("claude_agent_sdk")
    return Path(spec.origin).parent / "_bundled" / _NAME if spec and spec.origin else None


def _candidates() -> Iterator[Path]:
    if found := shutil.which("claude"):
        yield Path(found)
    for folder in (".local/bin", ".claude/local", ".npm-global/bin", ".bun/bin"):
        yield Path.home() / folder / _NAME
    yield Path.home() / "AppData/Roaming/npm/claude.cmd"
    yield from (Path(folder, _NAME) for folder in ("/opt/homebrew/bin", "/usr/local/bin"))
    if path := bundled():
        yield path


def _real_program(path: Path) -> Path | None:
    if path.suffix.lower() in (".cmd", ".bat", ".ps1"):
        path = path.parent / _BEHIND_NPM_SHIM
    return path.absolute() if path.is_file() else None
