"""The Jinja environment of the report and the console, in which outside text stays text."""

import jinja2

from rimewatch.text import counted, local_time, printable, size, span
from rimewatch.views import charts, titles


def environment() -> jinja2.Environment:
    made = jinja2.Environment(loader=jinja2.PackageLoader("rimewatch.views"))
    configure(made)
    return made


def configure(made: jinja2.Environment) -> None:
    made.autoescape, made.trim_blocks, made.undefined = True, True, jinja2.StrictUndefined
    made.finalize = lambda value: printable(value) if type(value) is str else value  # not Markup, which is ours
    made.filters.update(number="{:,.0f}".format, size=size, span=span, counted=counted, local_time=local_time)
    made.filters.update(figure=charts.figure, service=titles.service, word=titles.word)
    made.globals.update(titles=titles)
