"""Search and rescue on a route graph: robots carry victims to ambulances while fires spread."""
