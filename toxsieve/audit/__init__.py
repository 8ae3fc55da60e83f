"""The `audit` command: quality checks of a corpus and of word lists, and a translationese comparison."""
