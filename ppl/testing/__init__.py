"""Tests of models, for CI: diagnostics, `check` statements, baselines and calibration."""
