"""A model with its data: checks of one against the other, and code run on both."""
