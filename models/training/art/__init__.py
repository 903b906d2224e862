"""Procedural textures of the shipped puppet figures and of the stage's border."""
