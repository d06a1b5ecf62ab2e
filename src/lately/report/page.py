"""One HTML page that opens offline. Text is escaped unless it is `Html`, which only this package makes."""

import math
import os
from collections.abc import Iterable, Mapping
from html import escape
from importlib.resources import files

import polars as pl

from lately.files import replacing


class Html(str):
    """Markup that is safe as it stands."""


def write_page(path: str | os.PathLike[str], title: str, *parts: str) -> None:
    """Each part is a paragraph of text, or what the functions here and in `charts` return."""
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(title)}</title>
<style>{style}</style>
<main><header><p>lately</p><h1>{escape(title)}</h1></header>
{_blocks(parts)}
</main>
</html>
"""
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", errors="replace")


def section(heading: str, *parts: str) -> Html:
    return Html(f"<section><h2>{escape(heading)}</h2>\n{_blocks(parts)}</section>")


def panel(heading: str, *parts: str) -> Html:
    """A titled part of a section."""
    return Html(f"<div><h3>{escape(heading)}</h3>\n{_blocks(parts)}</div>")


def side_by_side(*parts: str) -> Html:
    return Html(f'<div class="columns">{_blocks(parts)}</div>')


def callout(text: str) -> Html:
    return Html(f'<p class="callout">{escape(text)}</p>')


def note(text: str) -> Html:
    return Html(f'<p class="note">{escape(text)}</p>')


def facts(values: Mapping[str, str]) -> Html:
    """A row of headline figures, by their labels."""
    cells = (f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>" for name, value in values.items())
    return Html(f"<dl>{''.join(cells)}</dl>")


def table(frame: pl.DataFrame, *, digits: int = 4, marked: Iterable[int] = ()) -> Html:
    """Numbers to the right, with `digits` decimals. The rows numbered in `marked` stand out."""
    kinds = [' class="number"' if dtype.is_numeric() else "" for dtype in frame.dtypes]
    marked = set(marked)

    def row(tag: str, values: Iterable[object], mark: bool = False) -> str:
        cells = (f"<{tag}{k}>{escape(_cell(v, digits))}</{tag}>" for k, v in zip(kinds, values, strict=True))
        return ('<tr class="marked">' if mark else "<tr>") + "".join(cells) + "</tr>\n"

    body = "".join(row("td", values, at in marked) for at, values in enumerate(frame.iter_rows()))
    return Html(f'<div class="table"><table><thead>{row("th", frame.columns)}</thead>{body}</table></div>')


def _cell(value: object, digits: int) -> str:
    if isinstance(value, float):
        if value and not round(value, digits):  # a verdict may rest on its sign
            return f"{value:.0e}"
        return f"{value:,.{digits}f}" if math.isfinite(value) else "–"
    return "–" if value is None else f"{value:,}" if type(value) is int else str(value)


def _blocks(parts: Iterable[str]) -> str:
    return "\n".join(part if isinstance(part, Html) else f"<p>{escape(part)}</p>" for part in parts if part)
