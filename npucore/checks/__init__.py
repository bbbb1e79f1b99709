"""The checks that need history. They watch a launch as any plugin may."""
