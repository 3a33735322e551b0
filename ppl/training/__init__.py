"""Learning `param` values."""
