"""What a reply's plan figures mean for the calls that follow, and when the run will end."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cpbatch.records import Quota, Window

_LENGTHS = {"five_hour": 5 * 3600, "seven_day": 7 * 86400}
_FAMILIES = ("haiku", "sonnet", "opus", "fable")  # as in the window `seven_day_opus`
_GRACE = 1
_ASK_AGAIN = 60  # for a limit that gives no reset, or is still there after it


@dataclass(frozen=True)
class Hold:
    until: float
    reason: str
    model_only: bool = False


def window_name(name: str | None) -> str:
    return (name or "plan").replace("five_hour", "5-hour").replace("seven_day", "weekly").replace("_", " ")


def _length(name: str | None) -> float:
    return _LENGTHS["seven_day" if name and name.startswith("seven_day") else "five_hour"]


def limit_hold(quota: Quota | None, now: float) -> Hold:
    """After a call that a plan limit turned away. Other models can find out for free whether it is theirs too."""
    claim, resets_at = (quota.claim, quota.resets_at) if quota else (None, None)
    until = resets_at + _GRACE if resets_at and resets_at + _GRACE > now else now + _ASK_AGAIN
    return Hold(until, f"the {window_name(claim)} limit is reached", model_only=claim not in (None, *_LENGTHS))


def usage_holds(quota: Quota, model: str, seen: float, max_usage: float | None, allow_overage: bool) -> Iterator[Hold]:
    """After any reply. `max_usage` is a percentage, and `seen` is when the reply came."""
    full: list[tuple[str | None, float | None, str]] = []
    if quota.overage and not allow_overage:
        reason = "the plan is used up, and more calls would be paid overage (--allow-overage permits them)"
        still_ahead = quota.resets_at and quota.resets_at + _GRACE > seen
        full.append((quota.claim, quota.resets_at if still_ahead else None, reason))
    for name, window in quota.windows.items():
        if max_usage is not None and round(window.used * 100, 6) >= max_usage:
            reason = f"the {window_name(name)} window is {window.used:.0%} full (--max-usage is {max_usage:g})"
            full.append((name, window.resets_at, reason))
    for claim, resets_at, reason in full:
        family = (claim or "").rpartition("_")[2]
        if family not in _FAMILIES or family in model:  # to ask again costs, so an unknown reset means a whole window
            yield Hold(resets_at + _GRACE if resets_at else seen + _length(claim), reason, family in _FAMILIES)


def finish_time(
    left: int,
    per_second: float,
    windows: Mapping[str, Window],
    use_per_call: Mapping[str, float],
    ceiling: float,
    start: float,
) -> float:
    """When `left` calls will be done, with a wait for each time that they fill a window to `ceiling` (0 to 1)."""
    finish = start + left / per_second
    for name, window in windows.items():
        if not (use := use_per_call.get(name)) or not window.resets_at:
            continue
        resets_at, room = window.resets_at, max(ceiling - window.used, 0) / use
        if left <= room:
            continue
        per_window = ceiling / use
        later_windows = math.ceil((left - room) / per_window)
        in_the_last = left - room - (later_windows - 1) * per_window
        finish = max(finish, resets_at + (later_windows - 1) * _length(name) + in_the_last / per_second)
    return finish
