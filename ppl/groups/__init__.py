"""Many independent fits, on one machine or a cluster."""
