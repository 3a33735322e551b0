"""Running a model forward: simulation and prediction."""
