"""Simulation studies: their sources, trials, checkpoints and results."""
