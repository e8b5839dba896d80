# The case study, with a change of goal half way: first shelter the victims, then rescue them.
format: 1
domain: rescue
world:
  map:
    random: {nodes: 20, links: 6.5}
goals:
  shelter: {achieve: F all(not in_fire(v) for v in victims)}
  rescue: {achieve: F all(at_ambulance(v) for v in victims), active: false}
events:
  - at: 40
    goals: [rescue]
