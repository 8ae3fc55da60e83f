"""Infrastructure that is independent of machine translation: settings, files, hashing, processes."""
