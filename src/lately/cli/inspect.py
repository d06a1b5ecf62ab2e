"""`lately inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lately.cli.groups import with_groups
from lately.cli.options import EventsArgument, Reading
from lately.cli.output import check_output


@with_groups
def inspect(
    events: EventsArgument,
    *,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Draw the data on one page.")] = None,
    reading: Reading,
) -> None:
    """Describe events: their columns, counts, period, scale and activity."""
    from lately.events.inspect import inspect

    check_output(report, *events, extensions=(".html", ".htm"))
    inspection = inspect(events, **reading.options())
    print(inspection)
    if report:
        from lately.report import write_inspection

        write_inspection(inspection, report)
