"""Retarget a `Motion` to any humanoid armature: proportions, root motion, animation channels and export rigs."""
