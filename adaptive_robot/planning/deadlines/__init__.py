"""Keeps deadlines, by a search in the product of a domain's route map and the goals' automata."""
