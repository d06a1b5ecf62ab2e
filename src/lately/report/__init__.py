"""Offline HTML pages: a backtest, and a description of events."""
