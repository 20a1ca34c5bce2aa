"""What all pages share: templates that escape everything, and plots as inline SVG."""

import io
import re
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harsanyi import __version__
from harsanyi._core import wording


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def figure(draw: Callable[[Axes], object], size: tuple[float, float] = (4.8, 3.3)) -> Markup:
    """What `draw(ax)` plots, as SVG whose text stays text and whose ids are the same every time."""
    canvas, stream = Figure(size, layout="constrained"), io.StringIO()
    draw(canvas.add_subplot())
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "harsanyi"}
    with rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its fonts
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        canvas.savefig(stream, format="svg", metadata=blank)
    svg = stream.getvalue()
    # Its style sheet would reach the whole page, and its ids would repeat from plot to plot.
    svg = re.sub(r"<style.*?</style>|<!--.*?-->", "", svg[svg.index("<svg") :], flags=re.S)
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harsanyi._present"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"sort_keys": True, "separators": (",", ":")}
    environment.globals.update(version=__version__, raises=wording.RAISES, lowers=wording.LOWERS)
    environment.filters.update(counted=wording.counted, percent=wording.percent, r2=wording.r2_text)
    return environment
