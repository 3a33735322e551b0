"""The planner and the inference methods."""
