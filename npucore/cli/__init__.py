"""The `npucore` command: one module for each subcommand."""
