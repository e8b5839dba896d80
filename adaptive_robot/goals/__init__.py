"""LTLf goals: formulas are parsed, grounded in a domain and compiled to automata and tables."""
