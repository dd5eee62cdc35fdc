"""The `lcrst` command, with one module for each subcommand."""
