"""Rendering of self-contained HTML pages."""

from pathlib import Path

import jinja2

from optenh._internal.filesystem import write_text
from optenh.plots.theme import COLORS
from optenh.report.charts import VIEW_BOX_SIZE, compute_chart_layout


def write_page(path: Path, template_name: str, **context: object) -> None:
    """Render a file of `templates/` to `path`. All values in `context` are HTML-escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("optenh.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "theme_colors": COLORS,
        "view_box_size": VIEW_BOX_SIZE,
        "compute_chart_layout": compute_chart_layout,
    }
    write_text(path, environment.get_template(template_name).render(context))
