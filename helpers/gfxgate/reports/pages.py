"""Rendering the templates in page/, which report.html and the history site share."""

import functools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from gfxgate.reports.facts import href
from gfxgate.text import characters_cut, clip, count, duration, printable


def render(template: str, /, **values: object) -> str:
    """A self-contained page. Every value is escaped, and an unknown name is an error."""
    return printable(_environment().get_template(template).render(values))


def macro(template: str, name: str) -> Callable[..., str]:
    """A macro of a template, for parts that are rendered thousands of times."""
    found: Callable[..., str] = getattr(_environment().get_template(template).module, name)
    return found


class _BytecodeCache(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates in __pycache__, if that can be written to."""

    def __init__(self) -> None:
        settings = Path(__file__).stat().st_mtime_ns  # Jinja checks only a template's own text.
        name = f"%s.{jinja2.__version__}.{settings}.jinja"
        super().__init__(str(Path(__file__).with_name("__pycache__")), name)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_BytecodeCache(),
    )
    environment.filters |= {
        "duration": duration,
        "count": count,
        "clip": clip,
        "href": href,
        "number": "{:,}".format,
    }
    environment.tests["cut"] = characters_cut
    return environment
