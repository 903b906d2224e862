"""Training data, training and evaluation of the 2D-to-3D lifter."""
