"""The Python API. It converts arguments and results, and runs the code of the commands."""
