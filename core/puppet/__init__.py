"""The shadow puppet: figures, and the mapping from a `Motion` through a 2.5D projection to part rotations."""
