# Two corridors with three cross passages, and a room at each door.
format: 1
domain: rescue
steps: 400
world:
  map:
    nodes: {
      s0: [0, 0], n0: [0, 5], a0: [0, -2.5], b0: [0, 7.5], s1: [3, 0], n1: [3, 5], a1: [3, -2.5],
      b1: [3, 7.5], s2: [6, 0], n2: [6, 5], a2: [6, -2.5], b2: [6, 7.5], s3: [9, 0], n3: [9, 5],
      a3: [9, -2.5], b3: [9, 7.5], s4: [12, 0], n4: [12, 5], a4: [12, -2.5], b4: [12, 7.5],
      s5: [15, 0], n5: [15, 5], a5: [15, -2.5], b5: [15, 7.5], s6: [18, 0], n6: [18, 5],
      a6: [18, -2.5], b6: [18, 7.5], c0: [0, 2.5], c3: [9, 2.5], c6: [18, 2.5]}
    edges: [
      [s0, a0], [n0, b0], [s1, a1], [n1, b1], [s0, s1], [n0, n1], [s2, a2], [n2, b2], [s1, s2],
      [n1, n2], [s3, a3], [n3, b3], [s2, s3], [n2, n3], [s4, a4], [n4, b4], [s3, s4], [n3, n4],
      [s5, a5], [n5, b5], [s4, s5], [n4, n5], [s6, a6], [n6, b6], [s5, s6], [n5, n6], [s0, c0],
      [c0, n0], [s3, c3], [c3, n3], [s6, c6], [c6, n6]]
  step_seconds: 8
  ambulances: [a0, b6]
  victims: 8
  fires: 4
  endurance: 16
  ignite: 0.0005
  spread: 0.015
  cease: 0.005
goals:
  alive: {achieve: F all(not lost(v) for v in victims), reward: 1000}
  shelter: {achieve: F all(not in_fire(v) for v in victims)}
  rescue: {achieve: F all(at_ambulance(v) for v in victims), active: false}
events:
  - {at: 10, goals: [alive, rescue]}
planner:
  discount: 1
