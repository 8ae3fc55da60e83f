"""The reader of each corpus format. `dispatch` selects one for a file."""
