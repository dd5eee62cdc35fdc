"""Simulations and generated data for tests, training and benchmarks. Not installed."""
