"""Summaries, verdicts and files of draws."""
