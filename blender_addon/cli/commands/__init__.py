"""One module for each command, with `add_arguments` and `run_command`. Its docstring is the help text."""
