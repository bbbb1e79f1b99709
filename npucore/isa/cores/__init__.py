"""What cores do to one another, and to their own system state."""
