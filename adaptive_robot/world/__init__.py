"""The ground truth of a mission: state transitions, events, goal evaluation and clocks."""
