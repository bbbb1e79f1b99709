"""What the source of a kernel says, for the passes that read it."""
