"""The domain interfaces, geometry and keyed random numbers."""
