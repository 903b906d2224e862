"""Labelling, training and evaluation for the action and fight classifiers, from the CMU clips."""
