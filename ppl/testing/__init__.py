"""Testing models in CI."""
