# Up to which failure rate is the rescue done in time, and what would a larger robot change?
#   adaptive-robot validate examples/adaptation_space.yaml --max-episodes 500 --out space
format: 1
domain: rescue
world:
  map:
    random: {nodes: 20, links: 6.5}

goals:
  in_time:
    achieve: P(F<=56 all(at_ambulance(v) for v in victims)) >= 0.9
  shelter:
    achieve: F all(not in_fire(v) for v in victims)
    active: false

planner: {simulations: 200}

space:
  rates:
    failure: {from: 0, to: 0.4, step: 0.1}
  robot:
    capacity: [1, 2, 4]
  goals: [[in_time], [in_time, shelter]]
