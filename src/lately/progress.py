"""Progress of long work. The library is silent until someone installs a display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(label: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Announce a piece of work. Call what this yields with each amount done."""
    display = _display.get()
    return display(label, total) if display and label else nullcontext(lambda amount: None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw progress bars on standard error, where that is a terminal, for the work in this block."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn

    console = Console(stderr=True)
    bars = Progress(
        SpinnerColumn(),
        *Progress.get_default_columns(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )

    @contextmanager
    def display(label: str, total: float | None) -> Iterator[Advance]:
        bar = bars.add_task(label, total=total)
        bars.start()
        try:
            yield lambda amount: bars.advance(bar, amount)
        finally:
            bars.remove_task(bar)
            if not bars.tasks and console.is_terminal:
                bars.stop()

    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
