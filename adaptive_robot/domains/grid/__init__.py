"""A grid world in which moves can slip."""
