"""Charts in one style. Each function gives a `Chart`, to embed in a page or to save as SVG."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from html import escape
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lately.report.page import Html

COLORS = ["#1f5fbf", "#e07b1a", "#2a9d6f", "#c8414b", "#7b5cc4", "#8a6a4f", "#d269ad", "#5a6573", "#19a7c4"]
_MARKERS = "osD^vPX*"
_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#b6bec8",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "date.converter": "concise",
    "figure.titlesize": 11,
    "figure.titleweight": "bold",
    "font.size": 9.5,
    "grid.color": "#e2e6eb",
    "legend.frameon": False,
    "svg.fonttype": "path",
    "svg.hashsalt": "lately",  # the same chart is the same bytes
    "text.parse_math": False,  # a title may hold dollar signs
    "text.usetex": False,
}


class Chart(Html):
    """An image for a page. `svg` is the same as a file's text."""

    svg: str


def lines(
    x: Any,
    series: Mapping[str, Any],
    *,
    x_label: str,
    y_label: str,
    title: str = "",
    width: float = 6.4,
    from_zero: bool = False,
) -> Chart:
    """A line for each of `series` over `x`: numbers, dates or labels. NaN leaves a gap."""
    with _axes(width, 3.5, title, x_label, y_label) as axes:
        drawn = []
        for at, values in enumerate(series.values()):
            marker = _MARKERS[at % len(_MARKERS)] if len(x) <= 30 else ""
            style: Any = {"color": COLORS[at % len(COLORS)], "marker": marker, "markersize": 4.5}
            drawn += axes.plot(list(x), np.array(values, float), linewidth=1.8, **style)
        if axes.get_ylim()[1] >= 1000:
            axes.yaxis.set_major_formatter("{x:,.10g}")
        if from_zero:
            axes.set_ylim(0, axes.get_ylim()[1] * 1.04)
        if len(x) <= 10 and not isinstance(x[0], date):
            axes.set_xticks(list(x))
        axes.grid(axis="y")
        if len(series) > 1:
            columns = max(1, int(width * 11.5 // (max(map(len, map(_short, series))) + 8)))
            axes.figure.legend(drawn, list(map(_short, series)), loc="outside lower center", ncols=columns)
        return _chart(axes, title or f"{y_label} by {x_label}")


def bars(
    labels: Sequence[str],
    values: Any,
    *,
    x_label: str,
    title: str = "",
    width: float = 6.4,
    intervals: Sequence[tuple[float, float]] | None = None,
    marked: int | None = None,
    form: str = "{:.3f}",
) -> Chart:
    """A bar a label, top down, with whiskers from each low to high. All but the `marked` one are paler."""
    values = np.array(values, float)
    with _axes(width, 0.75 + 0.3 * bool(title) + 0.34 * len(labels), title, x_label, "") as axes:
        places, ends = np.arange(len(labels)), values
        colors = [COLORS[0] if marked in (None, at) else "#a9c1e6" for at in places]
        axes.barh(places, values, 0.66, color=colors)
        if intervals is not None:
            spans = np.abs(np.array(intervals, float).T - values)
            spans[~np.isfinite(spans)] = 0
            centers = np.where(spans.any(axis=0), values, np.nan)
            axes.errorbar(centers, places, xerr=spans, fmt="none", ecolor="#1c2430", elinewidth=1, capsize=3)
            ends = values + spans[1]
        for at in np.flatnonzero(np.isfinite(values)):
            place = max(ends[at], 0), float(at)
            axes.annotate(form.format(values[at]), place, (5, 0), textcoords="offset points", va="center")
        axes.set_yticks(places, list(map(_short, labels)))
        axes.tick_params(axis="y", length=0)
        axes.margins(x=0.15)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        if not (values < 0).any():
            axes.set_xlim(left=0)
        if form.endswith("%}"):
            axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axes.grid(axis="x")
        return _chart(axes, title or x_label)


def heat_map(
    rows: Sequence[Any],
    columns: Sequence[Any],
    values: Any,
    *,
    x_label: str,
    y_label: str,
    title: str = "",
    width: float = 6.4,
    form: str = "{:.3f}",
    scale: tuple[float, float] | None = None,
) -> Chart:
    """`values[row][column]`, each written in its cell. Darker is higher, on `scale` or else their own."""
    values = np.array(values, float)
    with _axes(width, 1.1 + 0.36 * len(rows), title, x_label, y_label) as axes:
        mesh = axes.pcolormesh(values, cmap="Blues", clim=scale, edgecolors="white", linewidth=1)
        size = min(9.0, 15 * width / len(columns))
        for row, column in np.argwhere(np.isfinite(values)):
            color = "white" if np.greater(mesh.norm(values[row, column]), 0.6) else "#1c2430"
            text = form.format(values[row, column])
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=color, size=size)
        axes.set_xticks(np.arange(len(columns)) + 0.5, [_short(str(label)) for label in columns])
        axes.set_yticks(np.arange(len(rows)) + 0.5, [_short(str(label)) for label in rows])
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        return _chart(axes, title or f"{y_label} by {x_label}")


@contextmanager
def _axes(width: float, height: float, title: str, x_label: str, y_label: str) -> Iterator[Axes]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        axes = Figure((width, height), layout="constrained").subplots()
        axes.set(xlabel=x_label, ylabel=y_label)
        if title:
            axes.figure.suptitle(textwrap.fill(title, int(width * 10)), x=0.01, ha="left")
        yield axes


def _chart(axes: Axes, description: str) -> Chart:
    drawing, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
    # As an image, nothing in it can act on the page, and two charts' ids cannot clash.
    encoded = base64.b64encode(drawing.getvalue().encode()).decode()
    chart = Chart(f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{encoded}">')
    chart.svg = drawing.getvalue()
    return chart


def _short(label: str) -> str:
    """At most two lines, without what XML cannot hold."""
    return textwrap.fill(
        "".join(c if c.isprintable() else " " for c in label), 44, max_lines=2, placeholder="…"
    )
