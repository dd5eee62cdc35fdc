"""Trains the refiner's network and fits the verifiers. This package is not installed."""
