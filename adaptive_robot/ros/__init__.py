"""Nodes, topics and processes. The only part of the package that imports ``rclpy``."""
