"""Training and evaluation of the shipped models. No other package imports torch."""
