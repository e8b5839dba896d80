"""Shows a run's journals in the browser, live or replayed, and exports them as animations."""
