"""A rescue domain with continuous states and actions, on open ground with spreading fires."""
