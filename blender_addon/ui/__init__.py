"""Operators and panels. Each module has `CLASSES`, and may have `register` and `unregister`."""
