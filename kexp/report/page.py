"""A self-contained HTML page of tables and figures."""

from base64 import b64encode
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from kexp.core.atomic_files import atomic_write
from kexp.evaluation.settings import format_value

MAX_ROWS = 300


@dataclass
class Section:
    heading: str
    text: str = ""
    table: pd.DataFrame | None = None
    figures: dict[str, bytes] = field(default_factory=dict)  # PNG images, by description


def _format_cell(value: Any) -> str:
    return "" if pd.isna(value) else format_value(value)


def write_page(path: Path, title: str, introduction: str, sections: list[Section]) -> Path:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": _format_cell, "base64": lambda image: b64encode(image).decode()}
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    html = template.render(
        title=title, introduction=introduction, sections=sections, max_rows=MAX_ROWS
    )
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(html, "utf-8")
    return path
