"""On-chip memory as a kernel gets it: TPipe, queues and pools."""
