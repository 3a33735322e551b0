"""Warnings about models that are valid, and their formats for CI."""
