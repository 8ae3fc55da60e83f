"""Parallel corpora: locating their files, reading them as blocks of pairs, and storing them in partitions."""
