"""Labeled segments on actions: storage, editing, classification, timeline markers and splitting."""
