"""Compares MCTS with the greedy rule on the case study, using common random numbers."""

from adaptive_robot import compare

result = compare("autonomy", {"planner.strategy": ["greedy", "mcts"]}, episodes=40)
for variant in result["variants"]:
    print(f"{variant['name']}: done after {variant['finish_step']['mean']:.1f} steps on average")
(difference,) = result["differences"]
print("search scored higher {higher} times, and lower {lower}".format(**difference["score"]))
