"""Cores, pipes, events, queues and the scheduler: one launch."""
