"""Actions, F-curves and the NLA stack of any animated data-block."""
