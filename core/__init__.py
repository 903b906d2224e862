"""The numerical core. No module in this package imports bpy or torch."""
