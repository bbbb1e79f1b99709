"""Tells the machine which loops of a kernel wait for other cores, and what steers them."""
