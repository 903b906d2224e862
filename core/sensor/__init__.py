"""Accelerometer logs to action labels and motion."""
