"""Durations, times and money, as people write and read them."""

import math
import re
from datetime import UTC, datetime, timedelta

from cpbatch.errors import InputError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"


def parse_duration(value: str | float, place: str) -> float:
    """Seconds from `90s`, `30m` or `1h30m`. A number is seconds already; the text `30` is ambiguous."""
    if not isinstance(value, str):
        if value >= 0:
            return float(value)
    elif re.fullmatch(f"0|(?:{_PART})+", text := value.strip().lower()):
        return float(sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_PART, text)))
    raise InputError(f"{value!r} is not a duration", place, "Write it like 90s, 30m or 6h.")


def parse_deadline(value: str | datetime, now: datetime, place: str) -> float:
    """Epoch seconds from a local time of day (its next occurrence), an ISO date and time, or a duration."""
    if isinstance(value, datetime):
        return value.timestamp()
    text = value.strip()
    for spelling in ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"):
        try:
            moment = datetime.combine(now.date(), datetime.strptime(text.replace(" ", ""), spelling).time())
        except ValueError:
            continue
        return (moment if moment > now else moment + timedelta(days=1)).timestamp()
    if re.fullmatch(f"(?:{_PART})+", text):
        return now.timestamp() + parse_duration(text, place)
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise InputError(f"{value!r} is not a time", place, "Write it like 07:00, 2027-03-01T07:00 or 8h.") from None


def timestamp(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).isoformat(timespec="milliseconds")


def clock(epoch: float) -> str:
    """A local time, with its day unless that is today."""
    moment = datetime.fromtimestamp(epoch)
    return moment.strftime("%H:%M" if moment.date() == datetime.now().date() else "%a %d %b %H:%M")


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{round(seconds)}s"
    return f"{minutes}m" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    usd = round(usd, 9)
    places = max(2, 1 - math.floor(math.log10(abs(usd)))) if usd else 2  # at least two digits that count
    return f"{'-' if usd < 0 else ''}${abs(usd):,.{places}f}"


def latency(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "unknown"
    return f"{round(milliseconds)}ms" if abs(milliseconds) < 999.5 else f"{milliseconds / 1000:.1f}s"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
