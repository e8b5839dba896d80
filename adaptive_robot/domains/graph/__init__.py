"""Robots that move on a route graph: the base of every domain with a ``world.map`` of nodes.

A domain builds on this package in four places:

- Its loader reads the map, in any of its forms, with ``map_config.GraphStaticData.from_world``.
- Its state is a flat named tuple of arrays that has the fields of ``state.GraphState``.
- Its rules implement ``rules.MovementRules``: they hold a ``GraphRules`` and say which edges are
  open. The functions of ``rules`` then list, start and continue its moves.
- Its domain class extends ``domain.GraphDomain``, which provides motion, action names, blocked
  edges with their events, and the serialization of the graph's fields. It sets ``navigation``
  to a ``navigation.GraphNavigation``, so that deadlines steer its robots.

``routes`` finds shortest routes for a heuristic. ``team`` and ``traffic`` keep robots apart.
"""
