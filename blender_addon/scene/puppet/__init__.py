"""The shadow play in Blender: the stage, the puppets' rigs, and their NLA strips, which the interface calls takes."""
