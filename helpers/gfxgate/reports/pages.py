"""Rendering the templates in page/, which report.html and the history site share."""

import functools
from pathlib import Path

import jinja2

from gfxgate.reports.facts import is_web_address
from gfxgate.text import clip, count, duration, printable


def render(template: str, /, **values: object) -> str:
    """A self-contained page. Every value is escaped, and an unknown name is an error."""
    return printable(_environment().get_template(template).render(values))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "duration": duration,
        "count": count,
        "clip": clip,
        "number": "{:,}".format,
    }
    environment.tests["web_address"] = is_web_address
    return environment
