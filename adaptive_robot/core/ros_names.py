"""The syntax of one token of a ROS name, and its description for error messages."""

import re

ROS_NAME_PATTERN = re.compile(r"[A-Za-z](_?[A-Za-z0-9])*_?")
ROS_NAME_RULE = "use letters, digits and single underscores, a letter first"
