"""A document as one HTML file, which needs no script and no network."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from llamaplan.basics.text import printable
from llamaplan.report.documents.blocks import Document
from llamaplan.report.documents.charts import svg


def html(document: Document) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["svg"] = lambda chart: Markup(svg(chart))  # Vega escapes its text
    template = files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(document=document)
