"""Names, types and dimensions: from the syntax tree to the model IR."""
