"""Apache TVM on the CPU: Relax operators, kernels and models, compiled without tuning."""
