"""The MAPE-K stages as plain classes without ROS, and a runner for them in one process."""
