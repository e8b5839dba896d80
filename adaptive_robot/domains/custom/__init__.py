"""Loading, contract checking and motion for user-defined domains."""
