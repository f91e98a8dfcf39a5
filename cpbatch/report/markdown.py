"""The report as Markdown, and a few lines of it kept up to date in a file that an agent reads."""

import re
from collections.abc import Iterator
from pathlib import Path

from cpbatch.analysis.recommend import STALE_DAYS
from cpbatch.analysis.summary import Summary
from cpbatch.errors import InputError
from cpbatch.report import printable
from cpbatch.report.document import Detail, Table, sections
from cpbatch.store import files

# Only what would become markup: `_` inside a word and a lone bracket are plain text already.
_MARKUP = re.compile(
    r"[\\`*|~]|<(?! )|&(?=#?\w+;)|(?<=\])[(\[:]|(?<![^\W_])_|_(?![^\W_])|^[#>+=-]|(?<=:)/(?=/)|(?<!\w)@"
)


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.splitlines())))


def _cell(text: str) -> str:
    return escape(" " + text).strip()


def to_markdown(summary: Summary) -> str:
    return re.sub(r"\n\n(?=  - )", "\n", "\n\n".join(_paragraphs(summary))) + "\n"


def _paragraphs(summary: Summary) -> Iterator[str]:
    yield "# cpbatch report"
    for section in sections(summary):
        yield from [f"## {section.title}"] * bool(section.title)
        for block in section.blocks:
            if isinstance(block, Table):
                rule = [":--" if block.is_text(index) else "--:" for index in range(len(block.header))]
                rows = [map(_cell, block.header), rule, *(map(_cell, row) for row in block.rows)]
                yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
            else:
                yield f"  - {escape(block.text)}" if isinstance(block, Detail) else escape(block)


def update_advice(summary: Summary, path: Path) -> None:
    """Each set of runs has its own pair of markers. All else in the file stays, byte for byte."""
    if summary.rehearsal or not summary.recommendations:
        raise InputError("there is no advice to give: that takes a real run of two or more graded variants", path)
    name = re.sub(r"[^\w.,]+", "-", ",".join(run.name for run in summary.runs))
    start, end = (f"<!-- cpbatch:{name}:{edge} -->".encode() for edge in ("start", "end"))
    date = min(variant.answered_at or "~" for variant in summary.variants)[:10]
    lines = [f"Model advice, measured by cpbatch on {date}. Measure again if that is over {STALE_DAYS} days ago.", ""]
    lines += [f"- {escape(recommendation.text)}" for recommendation in summary.recommendations]
    old = path.read_bytes() if path.exists() else b""
    if b"\0" in old:
        raise InputError("this file is not UTF-8 text", path)
    if old.count(start) != old.count(end) or old.count(start) > 1 or old.find(start) > old.find(end):
        raise InputError("the cpbatch markers in this file do not pair up", path, "Mend or remove them.")
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    block = newline.join([start, *(line.encode() for line in lines), end])
    if start in old:
        new = old[: old.index(start)] + block + old[old.index(end) + len(end) :]
    else:
        new = old + newline * (2 - old.endswith(b"\n") if old else 0) + block + newline
    files.replace(path.resolve(), [new])
