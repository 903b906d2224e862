"""Video decoding and encoding, and the tracking that converts a video's pixels to a `Track`."""
