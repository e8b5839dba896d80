# The case study, with events that the planner's model does not include.
format: 1
domain: rescue
world:
  map:
    random: {nodes: 20, links: 6.5}
events:
  - at: [20, 40, 60, 80]
    drop_victims: true
    fires: 10
