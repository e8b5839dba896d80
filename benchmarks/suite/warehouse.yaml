# Eight long aisles, joined only at their ends.
format: 1
domain: rescue
steps: 400
world:
  map:
    nodes: {
      a0: [0, 0], a1: [0, 3.5], a2: [0, 7], a3: [0, 10.5], a4: [0, 14], a5: [0, 17.5],
      b0: [2.5, 0], b1: [2.5, 3.5], b2: [2.5, 7], b3: [2.5, 10.5], b4: [2.5, 14], b5: [2.5, 17.5],
      c0: [5, 0], c1: [5, 3.5], c2: [5, 7], c3: [5, 10.5], c4: [5, 14], c5: [5, 17.5],
      d0: [7.5, 0], d1: [7.5, 3.5], d2: [7.5, 7], d3: [7.5, 10.5], d4: [7.5, 14], d5: [7.5, 17.5],
      e0: [10, 0], e1: [10, 3.5], e2: [10, 7], e3: [10, 10.5], e4: [10, 14], e5: [10, 17.5],
      f0: [12.5, 0], f1: [12.5, 3.5], f2: [12.5, 7], f3: [12.5, 10.5], f4: [12.5, 14],
      f5: [12.5, 17.5], g0: [15, 0], g1: [15, 3.5], g2: [15, 7], g3: [15, 10.5], g4: [15, 14],
      g5: [15, 17.5], h0: [17.5, 0], h1: [17.5, 3.5], h2: [17.5, 7], h3: [17.5, 10.5],
      h4: [17.5, 14], h5: [17.5, 17.5]}
    edges: [
      [a0, a1], [a1, a2], [a2, a3], [a3, a4], [a4, a5], [a0, b0], [b0, b1], [b1, b2], [b2, b3],
      [b3, b4], [b4, b5], [a5, b5], [b0, c0], [c0, c1], [c1, c2], [c2, c3], [c3, c4], [c4, c5],
      [b5, c5], [c0, d0], [d0, d1], [d1, d2], [d2, d3], [d3, d4], [d4, d5], [c5, d5], [d0, e0],
      [e0, e1], [e1, e2], [e2, e3], [e3, e4], [e4, e5], [d5, e5], [e0, f0], [f0, f1], [f1, f2],
      [f2, f3], [f3, f4], [f4, f5], [e5, f5], [f0, g0], [g0, g1], [g1, g2], [g2, g3], [g3, g4],
      [g4, g5], [f5, g5], [g0, h0], [h0, h1], [h1, h2], [h2, h3], [h3, h4], [h4, h5], [g5, h5]]
  step_seconds: 8
  ambulances: [a0, h0, d5]
  victims: 12
  fires: 5
  endurance: 20
  ignite: 0.0003
  spread: 0.015
  cease: 0.005
goals:
  alive: {achieve: F all(not lost(v) for v in victims), reward: 1000}
  shelter: {achieve: F all(not in_fire(v) for v in victims)}
  rescue: {achieve: F all(at_ambulance(v) for v in victims), active: false}
events:
  - {at: 10, goals: [alive, rescue]}
  - {at: 60, goals: [alive, shelter]}
  - {at: 75, goals: [alive, rescue]}
planner:
  discount: 1
