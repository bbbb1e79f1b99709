"""The kernel language itself: constants, loops, arrays and structs."""
