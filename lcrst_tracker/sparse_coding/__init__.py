"""Solvers for sparse and low-rank coding. They depend on nothing but arrays."""
