"""From files, frames and databases to one checked table of events."""
