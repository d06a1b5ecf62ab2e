"""What the store keeps for measuring impact.

`tables` holds the recorded lists and a copy of the events since the first. `totals` credits those events to
lists, and sums them by day and by user. `upkeep` follows the log's erasures, merges and retention.
"""
