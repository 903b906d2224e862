"""Real-time pose estimation from a webcam."""
