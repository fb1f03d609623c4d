"""Testing a check without calling a model: on stored replies, and on mutated golden answers."""
