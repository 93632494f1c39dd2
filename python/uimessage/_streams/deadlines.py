"""How long a stream waits for the application's code, so that `on_end` runs even if that code hangs."""

CLEAN_UP = 5.0
"""Seconds that cancelled tasks, sync tools and a running checkpoint get after a stop."""

CHECKPOINT = 30.0
"""Seconds that one call of `on_checkpoint` gets."""
