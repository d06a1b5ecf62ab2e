"""What was shown, and what came of it. The tables are in `store.impact`.

`recording` gives each list its arm, and writes it in the background. `outcomes` keeps the store's copy of the
events current. `summary` reads only the running totals, and `lift` does the statistics. `live` runs all that
in a service, and `report` for the command.
"""
