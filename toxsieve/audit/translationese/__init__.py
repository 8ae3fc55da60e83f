"""Compare sets of original and translated text. Individual sentences are not classified."""
