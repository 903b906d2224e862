"""Readers and writers of Blender data. They take their settings as arguments, and import no property group or panel."""
