"""The neural networks: their weight files, their runtimes, and batching of calls across targets."""
