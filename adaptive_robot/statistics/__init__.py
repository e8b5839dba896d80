"""Confidence intervals and tests that are valid at every sample size and every probability."""
