# The default mission: a clinic whose rooms lie around a ring of corridors.
# The robot first shelters the victims from the fire, and is then told to bring them out.
format: 1
domain: rescue
steps: 400

world:
  map:
    occupancy: ../maps/clinic.yaml
    nodes:
      entrance: [1.4, 0.8]
      lobby_south: [1.4, 2.0]
      lobby_north: [1.4, 4.6]
      north_1: [3.8, 4.6]
      north_2: [5.2, 4.6]
      north_3: [8.4, 4.6]
      east: [8.4, 3.3]
      south_1: [3.8, 2.0]
      south_2: [6.6, 2.0]
      south_3: [8.4, 2.0]
      ward_a: [1.4, 6.2]
      ward_b: [5.2, 6.2]
      surgery: [8.4, 6.2]
      pharmacy: [3.8, 3.3]
      lab: [6.6, 3.3]
      kitchen: [9.9, 3.3]
      office: [3.8, 0.7]
      garage: [8.4, 0.7]
    edges:
      - [entrance, lobby_south]
      - [lobby_south, lobby_north]
      - [lobby_north, north_1]
      - [north_1, north_2]
      - [north_2, north_3]
      - [north_3, east]
      - [east, south_3]
      - [south_3, south_2]
      - [south_2, south_1]
      - [south_1, lobby_south]
      - [lobby_north, ward_a]
      - [north_2, ward_b]
      - [north_3, surgery]
      - [north_1, pharmacy]
      - [south_1, pharmacy]
      - [south_2, lab]
      - [east, kitchen]
      - [south_1, office]
      - [south_3, garage]
  step_seconds: 3
  ambulances: [entrance, garage]
  victims: [ward_a, ward_b, surgery, lab]
  fires: [ward_a, kitchen, lab]
  ignite: 0.001
  spread: 0.01
  cease: 0.01
  failure: 0.07

robots:
  - {model: turtlebot3_burger, capacity: 2, start: entrance}

goals:
  shelter:
    achieve: F all(not in_fire(v) for v in victims)
  rescue:
    achieve: F all(at_ambulance(v) for v in victims)
    active: false

events:
  - {at: 36, goals: [rescue]}
  - {at: 48, drop_victims: true, fires: 5}
