"""The HTML report of an evaluation, and its tables for the terminal."""
