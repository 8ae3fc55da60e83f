"""Subclasses of fairseq's classes. Importing this package installs and imports fairseq."""

from toxsieve.train.fairseq_compat import import_fairseq

import_fairseq()
