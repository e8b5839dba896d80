"""One module per node. Each connects one component to its topics and to the clock."""
