"""Queues, pools and the other ways in which a kernel gets at memory."""
