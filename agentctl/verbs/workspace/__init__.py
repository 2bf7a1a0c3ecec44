"""The parts of the `ws` verbs: ignore rules, the tree, and git run safely."""
