"""The synthetic scene of the demo, with ground truth, and the parts that it is built from."""
