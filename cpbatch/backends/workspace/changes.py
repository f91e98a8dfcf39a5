"""What changed in a workspace, and making the same changes in another. A link is never followed."""

import difflib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cpbatch.records import Change

_KEPT_BYTES = 20_000_000
_DIFFED_BYTES, _ALL_DIFFED_BYTES = 200_000, 50_000_000
_CACHES = ("__pycache__", ".pytest_cache")


class _Seen(NamedTuple):
    stamp: tuple[int, ...]
    state: Change | None
    """None for a file that is too large to hold."""


Snapshot = dict[str, _Seen]


def snapshot(root: Path) -> Snapshot:
    seen, room = {}, _ALL_DIFFED_BYTES
    for name, status in _walk(root):
        fits = status.st_size <= min(_DIFFED_BYTES, room) or not stat.S_ISREG(status.st_mode)
        room -= status.st_size * fits
        seen[name] = _Seen(_stamp(status), _read(root / name, status) if fits else None)
    return seen


def since(before: Snapshot, root: Path) -> tuple[dict[str, Change] | None, str]:
    """The changes, or None if they cannot all be kept; and a diff to read."""
    now = dict(_walk(root))
    changes = {name: Change("gone") for name in before if name not in now}
    whole, room = True, _KEPT_BYTES
    for name, status in now.items():
        if (old := before.get(name)) and old.stamp == _stamp(status):
            continue
        if (room := room - status.st_size) < 0 or not name.isprintable():
            whole = False
        elif (change := _read(root / name, status)) != (old and old.state):
            changes[name] = change
    diff = "".join(_diff(name, before.get(name), changes[name]) for name in sorted(changes))
    return changes if whole and all(map(str.isprintable, changes)) else None, diff.encode(errors="replace").decode()


def apply(changes: dict[str, Change], root: Path) -> None:
    """Raises OSError for a path that leads out of `root`."""
    for name, change in sorted(changes.items()):
        path = root / name
        if path.parent.resolve() != path.parent or not path.is_relative_to(root) or ".." in path.parts or path == root:
            if change.kind == "gone":  # its folder has become a link
                continue
            raise OSError(f"{name} is not inside the workspace")
        if change.kind != "folder" or path.is_symlink() or not path.is_dir():
            remove(path)
        if change.kind == "folder":
            path.mkdir(parents=True, exist_ok=True)
        elif change.kind == "link":
            path.symlink_to(change.text or "")
        elif change.kind == "file":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(change.data or (change.text or "").encode())
            path.chmod(0o755 if change.executable else 0o644)


def remove(path: Path) -> None:
    if path.is_symlink() or path.is_file() or path.is_fifo() or path.is_socket():
        path.unlink()
    elif path.is_dir():
        with suppress(OSError):
            for _ in _walk(path):  # walking makes each folder writable
                pass
        shutil.rmtree(path, ignore_errors=True)


def _walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    folders = [""]
    while folders:
        prefix = folders.pop()
        if not os.access(root / prefix, os.R_OK | os.W_OK | os.X_OK):
            (root / prefix).chmod(0o755)
        for entry in list(os.scandir(root / prefix)):
            mode = (status := entry.stat(follow_symlinks=False)).st_mode
            if entry.name not in _CACHES and (stat.S_ISDIR(mode) or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                yield prefix + entry.name, status
                folders += [f"{prefix}{entry.name}/"] * stat.S_ISDIR(mode)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _read(path: Path, status: os.stat_result) -> Change:
    if stat.S_ISDIR(status.st_mode):
        return Change("folder")
    if stat.S_ISLNK(status.st_mode):
        return Change("link", os.fsencode(os.readlink(path)).decode(errors="replace"))
    if not os.access(path, os.R_OK):
        path.chmod(status.st_mode | stat.S_IRUSR)
    data, executable = path.read_bytes(), bool(status.st_mode & stat.S_IXUSR)
    with suppress(UnicodeDecodeError):
        return Change("file", text=data.decode(), executable=executable)
    return Change("file", data=data, executable=executable)


def _diff(name: str, seen: _Seen | None, new: Change) -> str:
    old = seen.state if seen else Change("gone")
    if name.partition("/")[0] == ".git" or {old and old.kind, new.kind} <= {"folder", "gone"}:
        return ""
    if old is None or old.data or new.data or len(new.text or "") > _DIFFED_BYTES:
        return f"{name} is binary or large, and {'was deleted' if new.kind == 'gone' else 'changed'}\n"
    sides = [f"a link to {side.text}" if side.kind == "link" else side.text or "" for side in (old, new)]
    names = ["/dev/null" if side.kind == "gone" else f"{mark}/{name}" for mark, side in (("a", old), ("b", new))]
    lines = difflib.unified_diff(sides[0].splitlines(), sides[1].splitlines(), names[0], names[1], lineterm="")
    return "".join(line + "\n" for line in lines) or f"{name} {'was deleted' if new.kind == 'gone' else 'changed'}\n"
