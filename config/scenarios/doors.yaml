# A rescue in a building whose narrow doors save a long way round, and risk a collision.
# The bound allows two of them, and the planner decides which are worth the risk.
#
#   ward_a ---- ward_b ---- ward_c ---- stairs
#     :           :           :           |
#   entrance --- hall ------ east ----- corner
format: 1
domain: rescue
steps: 300

world:
  map:
    nodes:
      entrance: [0, 0]
      hall: [1.5, 0]
      east: [3, 0]
      corner: [4.5, 0]
      stairs: [4.5, 1.5]
      ward_c: [3, 1.5]
      ward_b: [1.5, 1.5]
      ward_a: [0, 1.5]
    edges:
      - [entrance, hall]
      - [hall, east]
      - [east, corner]
      - [corner, stairs]
      - [stairs, ward_c]
      - [ward_c, ward_b]
      - [ward_b, ward_a]
      - [entrance, ward_a]
      - [hall, ward_b]
      - [east, ward_c]
  narrow: [[entrance, ward_a], [hall, ward_b], [east, ward_c]]
  collision: 0.1
  step_seconds: 5
  ambulances: [entrance]
  victims: [ward_a, ward_a, ward_b, ward_c]
  fires: 1

robots:
  - {start: entrance}

goals:
  rescue:
    achieve: F all(at_ambulance(v) for v in victims)
  safe:
    maintain: P(F collision) <= 0.25
