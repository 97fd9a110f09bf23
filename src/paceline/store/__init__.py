"""The store of results: immutable files in a directory, a git branch or a bucket, and its index."""
