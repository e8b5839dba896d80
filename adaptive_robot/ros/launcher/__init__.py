"""Starts, supervises and stops a mission's node processes."""
