"""Statistics for measurements that were taken at different times."""
