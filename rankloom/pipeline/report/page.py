"""Fills the templates. Every value is escaped, so text from logs stays text, in plots too."""

from pathlib import Path

import jinja2

from rankloom import __version__
from rankloom.console import format_cell
from rankloom.data.files import write_whole
from rankloom.pipeline.report.task_graph import lay_out

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("rankloom", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {"cell": format_cell, "lay_out": lay_out}


def write_page(template: str, path: Path, **values: object) -> None:
    write_whole(path, templates.get_template(template).render(version=__version__, **values))
