"""Moving data between memories."""
