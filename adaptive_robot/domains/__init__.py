"""The problems that come with the package, each on the contract in ``model``."""
