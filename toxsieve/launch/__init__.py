"""The stage engine: a graph of content-addressed stages, its cache, and the local and SLURM executors."""
