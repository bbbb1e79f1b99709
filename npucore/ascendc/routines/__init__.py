"""The vendor library's vector routines, each as a few instructions instead of its many."""
