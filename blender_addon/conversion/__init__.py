"""The application layer: a typed request in, output files out. It knows neither argparse nor the panels.

Importing any of its modules loads neither bpy nor numpy: the functions that need them import them.
"""
