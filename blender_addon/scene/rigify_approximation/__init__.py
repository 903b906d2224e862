"""Fast, approximate sampling of long Rigify actions with `core`'s constraint evaluator. Used only for labeling."""
