"""Rendering self-contained HTML pages, with every value escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

RESOURCES = Path(__file__).parent / "resources"


def render(template: Path, *folders: Path, **values: Any) -> str:
    """Return a filled template. It can extend `page.html`, which has the blocks `title`, `style` and `body`.

    It can also use the templates beside it, and those in `folders`.
    """
    environment = Environment(
        loader=FileSystemLoader([template.parent, *folders, RESOURCES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["percent"] = "{:.1%}".format
    return environment.get_template(template.name).render(**values)
