"""Scorers for tests: functions, commands and a small classifier with random weights."""

import sys

from tests.encoders import save_encoder

CALLS = []
"""The rows that each call of a function in this module received."""
COMMAND_PREFIX = "import json, sys; rows = [json.loads(line) for line in sys.stdin]\n"


def count_target_characters(pairs):
    CALLS.append(pairs.to_dict("records"))
    return pairs.tgt.str.len()


def count_characters(sentences):
    CALLS.append(sentences.to_dict("records"))
    return sentences.text.str.len()


def write_command(path, body):
    """Write a script that runs `body` with the parsed input as `rows`, and return its argument list."""
    path.write_text(COMMAND_PREFIX + body, "utf-8")
    return [sys.executable, str(path)]


def save_classifier(directory, labels=("neutral", "toxic"), problem_type=None):
    import transformers

    config = save_encoder(directory, with_head=False).config
    config.id2label, config.problem_type = dict(enumerate(labels)), problem_type
    config.label2id = {label: index for index, label in enumerate(labels)}
    transformers.BertForSequenceClassification(config).save_pretrained(directory)
    return directory
