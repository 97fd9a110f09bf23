"""MXNet 1.x: the operators of its C registry."""
