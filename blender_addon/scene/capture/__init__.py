"""The scene data of a video capture: the stored track, the camera and the footage."""
