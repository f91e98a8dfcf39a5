"""The report as one HTML file that works offline: the document, charts of it, and a browser of its items."""

import base64
import hashlib
import time
from collections.abc import Sequence
from importlib.resources import files as package_files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from cpbatch.analysis.summarize import Source
from cpbatch.analysis.summary import Summary
from cpbatch.report import REHEARSAL, document
from cpbatch.report.page.browser import browser, script_json
from cpbatch.report.page.charts import charts
from cpbatch.version import __version__


def to_html(summary: Summary, sources: Sequence[Source]) -> str:
    def asset(name: str) -> str:
        return package_files(__name__).joinpath(name).read_text("utf-8")

    figures = charts(summary, sources)
    blocks = {section.title: section.blocks for section in document.sections(summary)}
    headline = document.headline(summary)
    lead = [block for block in blocks.pop("") if block not in (REHEARSAL, headline)]
    # The page opens with the answer; the evidence follows in the document's order.
    first = {title: blocks.pop(title) for title in ("Recommendation", "Items", "Notes") if title in blocks}
    scripts = [get_plotlyjs()] * bool(figures) + [asset("page.js")]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.tests |= {
        "table": lambda block: isinstance(block, document.Table),
        "detail": lambda block: isinstance(block, document.Detail),
    }
    items = browser(summary, sources)
    return environment.from_string(asset("page.html")).render(
        title=", ".join(source.label for source in sources),
        rehearsal=REHEARSAL if summary.rehearsal else None,
        headline=headline,
        lead=lead,
        first=first,
        sections={title: (blocks.get(title, []), figures.get(title, [])) for title in blocks | figures},
        items=items,
        item_data=Markup(items.data.decode()),
        figure_json=lambda figure: Markup(script_json(figure).decode()),
        style=Markup(asset("page.css")),
        scripts=map(Markup, scripts),
        script_hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
        made=time.strftime("%Y-%m-%d %H:%M %Z"),
        version=__version__,
    )
