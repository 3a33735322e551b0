"""Choosing a method for each unknown, and taking the exact parts out of the density."""
