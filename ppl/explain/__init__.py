"""What the compiler makes of a model: its methods, its rewrites and its graph."""
