"""A differential-drive robot: its profile, controller, simulation, localisation and guard."""
