"""Humanoid armatures: reading their bones, sampling their animation, and keyframing a `Motion` on them."""
