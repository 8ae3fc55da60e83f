"""Language codes, and input of text files and tables: encodings, compression, lines and file formats."""
