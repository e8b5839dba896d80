# The search-and-rescue case study: ten victims among twenty nodes, with no surprises.
# Every setting that is not given here has its default.
format: 1
domain: rescue
world:
  map:
    random: {nodes: 20, links: 6.5}
