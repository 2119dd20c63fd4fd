"""Renders the templates. Each extends `page.html`: one file, with no script and no request to a network."""

import re
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ibe_opt import __version__
from ibe_opt.report.charts import COLOURS, Axis
from ibe_opt.report.formatting import chance, counted, number, percent, tick


def render(template: str, **context: Any) -> str:
    """The page that `templates/TEMPLATE` describes. Every value is escaped unless it is marked safe."""
    return _templates().get_template(template).render(version=__version__, **context)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ibe_opt.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        number=number, chance=chance, percent=percent, counted=counted, tick=tick, prose=_prose, bracketed=_bracketed
    )
    templates.globals.update(Axis=Axis, COLOURS=COLOURS, zip=zip)
    return templates


def _bracketed(figure: object) -> Markup:
    """A figure, escaped, with the interval in brackets after it set on a line of its own."""
    return Markup(re.sub(r" (\(.*\))$", r' <span class="margin">\1</span>', str(escape(figure))))


def _prose(text: str) -> Markup:
    """A message, escaped, with the keys and commands that it quotes in `backticks` set as code."""
    return Markup(re.sub(r"`([\w:. -]+)`", r"<code>\1</code>", str(escape(text))))
