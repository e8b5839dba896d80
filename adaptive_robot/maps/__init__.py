"""Occupancy maps, cell maps and route graphs, with readers and writers for Nav2's formats."""
