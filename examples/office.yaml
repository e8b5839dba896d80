# Deliveries in an office. The domain is the class Office in office.py, beside this file.
format: 1
domain: office:Office
steps: 50
stand_by: true   # with all delivered, wait for the next order

world:
  rooms:
    dock: [0, 0]
    west: [1, 0]
    east: [2, 0]
    kitchen: [1, 1]
    lab: [2, 1]
    post: [1, -1]
    boss: [2, -1]
  doors: [[dock, west], [west, east], [west, kitchen], [east, lab], [west, post], [east, boss]]
  parcels: [coffee, letter, sample]

goals:
  deliver: {achieve: F all(not pending(p) for p in parcels)}

events:
  - {at: 0, order: {coffee: [kitchen, boss], letter: [post, lab]}}
  - {at: 24, order: {sample: [lab, post], coffee: [kitchen, lab]}}
  - {at: 27, cancel: [coffee]}
