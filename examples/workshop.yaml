# A first scenario of your own: five nodes, a goal to maintain, and a blocked door.
#   adaptive-robot run examples/workshop.yaml
format: 1
domain: rescue
steps: 200

world:
  map:
    nodes: {gate: [0, 0], hall: [2, 0], store: [4, 0], yard: [0, 2], bench: [4, 2]}
    edges: [[gate, hall], [hall, store], [store, bench], [bench, yard], [yard, gate]]
  places: {dock: [-1, 0]}
  step_seconds: 2
  ambulances: [gate]
  victims: [store, bench]
  fires: [bench]

robots:
  - {model: turtlebot4, start: dock}

goals:
  rescue:
    achieve: F (all(at_ambulance(v) for v in victims) and at(dock))
  duty:
    maintain: G (fire_adjacent -> extinguishing)

events:
  - {at: 14, block: [[gate, hall]]}
