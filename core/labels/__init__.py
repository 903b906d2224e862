"""Action recognition: labeled time segments for a `Motion`, and their file formats."""
