"""Statistical model checking of scenarios and adaptation spaces, and feedback from runs."""
