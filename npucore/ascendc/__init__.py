"""The Ascend C library, under every front end."""
