"""Reading and writing YAML, JSON, users' modules and packaged resources."""
