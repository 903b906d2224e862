"""Map the bones of any humanoid armature to the standard skeleton, and extract a `Motion` from their animation."""
