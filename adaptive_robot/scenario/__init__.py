"""Scenario loading and validation, and the missions that are sampled from a scenario."""
