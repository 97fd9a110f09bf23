"""JAX: its public functions, each compiled by XLA."""
