"""The paired experiment: workers, pairs and their schedule."""
