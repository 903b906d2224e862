"""3D pose estimation: converts a `Track` of 2D keypoints to a `Motion`."""
