# A rescue on open ground among spreading fires. The planner chooses speed and turn rate.
# Every setting that is not given here has its default.
format: 1
domain: field
world:
  size: [6, 6]
  victims: 4
  fires: 8
planner:
  simulations: 400
