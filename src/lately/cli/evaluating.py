def backtest() -> None:
    raise NotImplementedError


def tune() -> None:
    raise NotImplementedError
