"""The particle filter of the LCRST and PSC papers."""
