# Four robots clear a ward whose corridor is one robot wide, to a single ambulance.
# One of them only puts out fires, one only carries, and one breaks down for a while.
#
#            bed_1    bed_2    bed_3
#              |        |        |
#   exit --- west --- middle -- east
#     |        |        |        |
#   porch    bed_4    bed_5    bed_6
format: 1
domain: rescue
steps: 400

world:
  map:
    nodes:
      exit: [0, 0]
      porch: [0, -1]
      west: [1, 0]
      middle: [2, 0]
      east: [3, 0]
      bed_1: [1, 1]
      bed_2: [2, 1]
      bed_3: [3, 1]
      bed_4: [1, -1]
      bed_5: [2, -1]
      bed_6: [3, -1]
    edges:
      - [exit, porch]
      - [exit, west]
      - [west, middle]
      - [middle, east]
      - [west, bed_1]
      - [middle, bed_2]
      - [east, bed_3]
      - [west, bed_4]
      - [middle, bed_5]
      - [east, bed_6]
  step_seconds: 4
  ambulances: [exit]
  victims: 6
  fires: 2
  cease: 0.01

robots:
  - {name: ada}
  - {name: bob}
  - {name: cy, abilities: [carry]}
  - {name: dee, abilities: [extinguish]}

events:
  - {at: 15, fail: [bob]}
  - {at: 30, recover: [bob]}
