"""Audit a corpus, a word list, or both, before training on them. The inputs are not modified.

  toxsieve audit direction=en-fr src=train.en tgt=train.fr lists=lists out=audit
  toxsieve audit languages=[zho_Hans] lists=lists out=audit
  toxsieve audit out=audit translationese.models=[google-bert/bert-base-multilingual-cased] \\
    translationese.texts=[de:original:a.txt,de:translated:b.txt]

It writes audit.html, audit.json, pairs.tsv, entries.tsv, clean.yaml and a proposed allow-list.
"""

from toxsieve.audit.settings import AuditSettings as Settings
from toxsieve.core import process_tuning


def run(settings: Settings) -> None:
    from toxsieve.audit.runner import run_audit

    # Token hashing allocates large buffers for each block. `benchmarks/audit.py allocator` measures the gain.
    process_tuning.tune_allocator()
    print(run_audit(settings))
