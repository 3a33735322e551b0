"""Binding a table that need not fit in memory, to a model that needs only sums over its rows."""
