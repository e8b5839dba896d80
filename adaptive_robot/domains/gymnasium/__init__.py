"""Gymnasium environments with discrete states and actions."""
