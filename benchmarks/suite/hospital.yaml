# Three wings of wards off one hall, with one way out.
format: 1
domain: rescue
steps: 400
world:
  map:
    nodes: {
      hall: [0, 0], door: [0, -3], w1: [-4, 0], w1a: [-4, 2], w1b: [-4, -2], w2: [-7, 0],
      w2a: [-7, 2], w2b: [-7, -2], w3: [-10, 0], w3a: [-10, 2], w3b: [-10, -2], w4: [-13, 0],
      w4a: [-13, 2], w4b: [-13, -2], n1: [0, 4], n1a: [2, 4], n1b: [-2, 4], n2: [0, 7],
      n2a: [2, 7], n2b: [-2, 7], n3: [0, 10], n3a: [2, 10], n3b: [-2, 10], n4: [0, 13],
      n4a: [2, 13], n4b: [-2, 13], e1: [4, 0], e1a: [4, 2], e1b: [4, -2], e2: [7, 0], e2a: [7, 2],
      e2b: [7, -2], e3: [10, 0], e3a: [10, 2], e3b: [10, -2], e4: [13, 0], e4a: [13, 2],
      e4b: [13, -2]}
    edges: [
      [door, hall], [hall, w1], [w1, w1a], [w1, w1b], [w1, w2], [w2, w2a], [w2, w2b], [w2, w3],
      [w3, w3a], [w3, w3b], [w3, w4], [w4, w4a], [w4, w4b], [hall, n1], [n1, n1a], [n1, n1b],
      [n1, n2], [n2, n2a], [n2, n2b], [n2, n3], [n3, n3a], [n3, n3b], [n3, n4], [n4, n4a],
      [n4, n4b], [hall, e1], [e1, e1a], [e1, e1b], [e1, e2], [e2, e2a], [e2, e2b], [e2, e3],
      [e3, e3a], [e3, e3b], [e3, e4], [e4, e4a], [e4, e4b]]
  step_seconds: 8
  ambulances: [door]
  victims: 10
  fires: 5
  endurance: 20
  ignite: 0.0005
  spread: 0.015
  cease: 0.005
goals:
  alive: {achieve: F all(not lost(v) for v in victims), reward: 1000}
  shelter: {achieve: F all(not in_fire(v) for v in victims)}
  rescue: {achieve: F all(at_ambulance(v) for v in victims), active: false}
events:
  - {at: 20, goals: [alive, rescue]}
  - {at: 80, fires: 10, drop_victims: true}
planner:
  discount: 1
