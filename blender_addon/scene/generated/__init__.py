"""Replacing generated data without losing the artist's edits or retiming."""
