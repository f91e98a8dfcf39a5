"""The operating system's sandbox, for code that a model wrote.

It shows the system's programs and the folders that it is given, and nothing else: no network, no home, no variables.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cpbatch.errors import SetupError

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/nix/store")
# Not all of /etc, where package managers and proxies keep passwords.
_ETC = ("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "localtime", "fonts", "java*", "perl", "python*")
_MACOS = (
    *("/usr", "/bin", "/sbin", "/opt", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot"),
    *("/Library/Developer", "/Library/Frameworks", "/Library/Apple", "/Applications/Xcode.app"),
    *("/private/var/select", "/private/var/db/timezone", "/private/etc/passwd"),
)
_WAY_OUT = "--no-sandbox runs it with all your rights instead."


@dataclass(frozen=True)
class Sandbox:
    workspace: Path
    readable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    """Besides the home folder. It matters only where these lie under a system folder."""

    def wrap(self, command: Sequence[str], variables: dict[str, str], folder: Path) -> list[str]:
        """`folder` is an empty one for the command's HOME and temporary files."""
        variables = {"PATH": self._path(), "LANG": "C.UTF-8", "HOME": str(folder), "TMPDIR": str(folder), **variables}
        bare = ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in variables.items()), *command]
        writable = [self.workspace, folder]
        return (self._seatbelt(writable) if sys.platform == "darwin" else self._bubblewrap(writable)) + bare

    def write_shell(self, folder: Path) -> Path:
        """A `bash` for the CLI to call, which runs the real one inside."""
        (temporary := folder / "tmp").mkdir()
        command = self.wrap(["bash"], {"WORK_DIR": str(self.workspace)}, temporary)
        # With its environment, the sandbox's first process would show the CLI's login in /proc.
        (shell := folder / "bash").write_text(f'#!/bin/sh\nexec /usr/bin/env -i {shlex.join(command)} "$@"\n', "utf-8")
        shell.chmod(0o700)
        return shell

    def _path(self) -> str:
        shown = [*map(Path, _SYSTEM + _MACOS), *self.readable]
        entries = [entry for entry in os.get_exec_path() if any(Path(entry).is_relative_to(root) for root in shown)]
        return os.pathsep.join(dict.fromkeys([*entries, "/usr/local/bin", "/usr/bin", "/bin"]))

    def _hidden(self, shown: Sequence[str]) -> list[Path]:
        private = [Path.home(), Path.cwd(), Path(tempfile.gettempdir()), *self.hidden]
        private += map(Path, filter(None, [os.environ.get("CLAUDE_CONFIG_DIR")]))
        resolved = sorted({path.resolve() for path in private if path.is_dir()})
        return [
            path
            for path in resolved
            if any(Path(root) in path.parents for root in shown) and str(path) not in os.get_exec_path()
        ]

    def _bubblewrap(self, writable: Sequence[Path]) -> list[str]:
        arguments = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        arguments += [
            "--cap-drop",
            "ALL",
            "--proc",
            "/proc",
            "--remount-ro",
            "/proc",
            "--dev",
            "/dev",
            "--tmpfs",
            "/tmp",
        ]
        for path in _system_paths():
            arguments += ["--ro-bind", path, path]
        for hidden in self._hidden(_SYSTEM):
            arguments += ["--tmpfs", str(hidden)]
        for option, paths in (("--ro-bind-try", self.readable), ("--bind", writable)):
            arguments += [part for path in paths for part in (option, str(path), str(path))]
        return [*arguments, "--remount-ro", "/"]

    def _seatbelt(self, writable: Sequence[Path]) -> list[str]:
        def under(paths: Sequence[Path | str]) -> str:
            return " ".join(f"(subpath {json.dumps(str(Path(path).resolve()), ensure_ascii=False)})" for path in paths)

        devices = " ".join(f'(literal "/dev/{name}")' for name in ("null", "zero", "random", "urandom"))
        profile = [
            "(version 1) (deny default) (allow process-fork process-exec file-read-metadata)",
            "(allow signal (target same-sandbox))",
            '(allow sysctl-read) (deny sysctl-read (sysctl-name-prefix "kern.proc"))',
            f'(allow file-read* (literal "/") {under(_MACOS)})',
            f"(deny file-read-data {under([Path.home(), *self._hidden(_MACOS)])})",
            f"(allow file-read-data {under([*self.readable, *writable])})",
            f'(allow file-read* file-write* {devices} (subpath "/dev/fd") {under(writable)})',
        ]
        return ["/usr/bin/sandbox-exec", "-p", "\n".join(profile)]


@cache
def _system_paths() -> list[str]:
    settings = [str(path) for pattern in _ETC for path in Path("/etc").glob(pattern)]
    return [path for path in (*_SYSTEM, *settings) if os.path.exists(path)]


def require(folder: Path) -> None:
    """A sandbox that cannot start would fail every case, which must not look like the model's doing."""
    if sys.platform != "darwin" and not shutil.which("bwrap"):
        raise SetupError(
            "verify.sh runs code that a model wrote, and there is no sandbox to run it in",
            hint=f"Install bubblewrap (`apt install bubblewrap`; on Windows, inside WSL). {_WAY_OUT}",
        )
    trial = subprocess.run(Sandbox(folder).wrap(["sh", "-c", ":"], {}, folder), cwd=folder, env={}, capture_output=True)
    if trial.returncode:
        raise SetupError(
            f"the sandbox does not start: {trial.stderr.decode(errors='replace').strip()}",
            hint=f"bubblewrap needs user namespaces, which some containers and AppArmor profiles forbid. {_WAY_OUT}",
        )
