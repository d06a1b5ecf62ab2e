"""Offline HTML pages: a backtest, and a description of events."""

from lately.report.backtest import write_backtest
from lately.report.inspection import write_inspection

__all__ = ["write_backtest", "write_inspection"]
