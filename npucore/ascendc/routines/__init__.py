"""The vendor library's routines, each as a few instructions instead of its many."""
