"""The scene data of a sensor log: the stored samples, the props and the path curve."""
