"""The library functions that take a scenario to a result. The commands call them too."""
