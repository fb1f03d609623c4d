"""How a step fails: the kinds of its mistakes, its fields and its labels."""
