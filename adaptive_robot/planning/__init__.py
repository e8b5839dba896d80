"""Online planners. They depend on the domain interfaces and on goals, and on no specific domain."""
