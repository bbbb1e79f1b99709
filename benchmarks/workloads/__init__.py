"""One module for each workload; speed.py says what it must define."""
