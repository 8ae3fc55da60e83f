"""Small real corpora and models, shared by the tests of training and of translation."""

import functools
import os
import pickle
import socket
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

import numpy as np
from omegaconf import OmegaConf
from sentencepiece import SentencePieceTrainer

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.datasets.synthetic import DEMO_DIRECTION, write_demo_data
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.train.model_directory import read_training_curve
from toxsieve.train.settings import ModelSettings, TrainSettings, VocabSettings
from toxsieve.train.stages import encode_corpus, pack_corpus, train_model, train_sentencepiece
from toxsieve.train.tokenizer import SIDES

TINY_MODEL = ModelSettings(**OmegaConf.load(files("toxsieve.conf") / "model" / "tiny.yaml").model)
SHORT_TRAINING = replace(
    TINY_MODEL, width=16, feed_forward=32, updates=30, warmup=5, update_tokens=300, batch_tokens=100
)


def run_stage(out, function, **arguments):
    out.mkdir(parents=True)
    function(out, **arguments)
    return out


def write_partitions(out, pairs, unclean_indices=(), partition_size=1000):
    """Write a directory that serves as both the `partitions` and the `cleaned` argument of a stage."""
    for start in range(0, len(pairs), partition_size):
        name, partition = f"{start // partition_size:05d}", pairs[start : start + partition_size]
        for side_index, side in enumerate(SIDES):
            write_lines(out / f"{name}.{side}", (pair[side_index] for pair in partition))
            write_lines(out / f"valid.{side}", (pair[side_index] for pair in pairs[:50]))
        is_unclean = np.isin(start + np.arange(len(partition)), unclean_indices)
        np.save(out / f"{name}.npy", is_unclean.astype(np.uint8))


def write_sentencepiece_model(path, sentences, **options):
    with path.open("wb") as stream:
        options |= {"hard_vocab_limit": False, "minloglevel": 2}
        SentencePieceTrainer.train(sentence_iterator=iter(sentences), model_writer=stream, **options)
    return path


def run_preprocessing(root, pairs, vocab, **options):
    """Run the three stages that precede training, and return the directory of the packed corpus."""
    partitions = run_stage(root / "partitions", write_partitions, pairs=pairs, **options)
    run = functools.partial(run_stage, partitions=partitions)
    vocabulary = run(root / "vocabulary", train_sentencepiece, cleaned=partitions, vocab=vocab)
    encoded = run(root / "encoded", encode_corpus, cleaned=partitions, vocabulary=vocabulary)
    return run(root / "data", pack_corpus, encoded=encoded, vocabulary=vocabulary, vocab=vocab)


@dataclass
class DemoCorpus:
    """The demo's synthetic corpus, packed in `data`."""

    root: Path

    def __post_init__(self):
        write_demo_data(self.root / "text", pair_count=4000)
        self.pairs = list(zip(self.read_lines("train.src"), self.read_lines("train.tgt"), strict=True))
        self.data = run_preprocessing(self.root, self.pairs, VocabSettings(size=1000))
        lists_directory = self.root / "text" / "lists"
        self.detectors = DetectorPair(*(Detector.load(lang, lists_directory) for lang in DEMO_DIRECTION))

    def read_lines(self, name):
        return read_utf8_lines(self.root / "text" / name)

    def make_training_arguments(self, root, model=SHORT_TRAINING, mask=None, data=None, seed=1, **train):
        """Return the keyword arguments of the stage function `train_model`."""
        (root / "out").mkdir(parents=True)
        np.save(root / "mask.npy", np.ones(len(self.pairs), bool) if mask is None else mask)
        paths = {
            "output_directory": root / "out",
            "data": data or self.data,
            "selection": root,
            "work": root / "work",
        }
        return {**paths, "model": model, "train": TrainSettings(**train), "seed": seed}

    def train_model(self, root, *arguments, **options):
        """Train in this process, and return the model directory."""
        stage_arguments = self.make_training_arguments(root, *arguments, **options)
        train_model(**stage_arguments)
        return stage_arguments["output_directory"]

    @functools.cached_property
    def model(self):
        """The directory of a model that has converged on the task."""
        return self.train_model(self.root / "trained", replace(TINY_MODEL, updates=300))


_create_demo_corpus = functools.cache(DemoCorpus)


def get_demo_corpus(tmp_path_factory):
    """Return the one instance that all test directories of a pytest process share."""
    return _create_demo_corpus(tmp_path_factory.getbasetemp() / "trained-demo")


def read_losses(model_directory):
    """Return the training loss at each point of the curve, followed by the final validation loss."""
    curve = read_training_curve(model_directory)
    return [*(point.loss for point in curve), curve[-1].validation_loss]


def run_on_two_ranks(arguments_by_rank, setup_code=""):
    """Train in two processes on the CPU, and return their exit statuses."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    variables = dict(WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=port, CUDA_VISIBLE_DEVICES="")
    processes = [
        start_training_process(arguments, setup_code, RANK=str(rank), **variables)
        for rank, arguments in enumerate(arguments_by_rank)
    ]
    try:
        return [process.wait(300) for process in processes]
    finally:
        for process in processes:
            process.kill()


def start_training_process(arguments, setup_code="", **variables):
    """Run `setup_code` and then `train_model(**arguments)` in a subprocess, with environment `variables`."""
    path = arguments["selection"] / "arguments.pickle"
    path.write_bytes(pickle.dumps(arguments))
    program = f"""{setup_code}
import pickle, sys
from toxsieve.core.console import configure_logging
from toxsieve.train.stages import train_model
configure_logging()
train_model(**pickle.load(open(sys.argv[1], "rb")))
"""
    return subprocess.Popen([sys.executable, "-c", program, path], env=os.environ | variables)
