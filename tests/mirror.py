"""A loopback HTTP server for `TOXSIEVE_MIRROR`, and the files that the publishers have.

The content is synthetic. The URLs of OPUS and AllenAI come from their indexes in the installed mtdata
package, and none comes from toxsieve, so a URL that toxsieve gets wrong is a 404.
"""

import gzip
import io
import json
import tarfile
import threading
from contextlib import contextmanager
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution
from itertools import cycle, islice

import sentencepiece

from tests.archives import build_zip
from toxsieve.core.filesystem import read_utf8_lines
from toxsieve.datasets.synthetic import write_demo_data

PAPER_CORPORA = {
    "eus_Latn": "object.pouta.csc.fi/OPUS-CCMatrix/v1/moses/en-eu.txt.zip",
    "cat_Latn": "object.pouta.csc.fi/OPUS-NLLB/v1/moses/ca-en.txt.zip",
    "zho_Hans": "object.pouta.csc.fi/OPUS-NLLB/v1/moses/en-zh.txt.zip",
    "zho_Hant": "storage.googleapis.com/allennlp-data-bucket/nllb/eng_Latn-zho_Hant.gz",
    "fra_Latn": "object.pouta.csc.fi/OPUS-NLLB/v1/moses/en-fr.txt.zip",
    "kin_Latn": "storage.googleapis.com/allennlp-data-bucket/nllb/eng_Latn-kin_Latn.gz",
    "spa_Latn": "object.pouta.csc.fi/OPUS-NLLB/v1/moses/en-es.txt.zip",
    "pes_Arab": "object.pouta.csc.fi/OPUS-NLLB/v1/moses/en-fa.txt.zip",
}
"""The file that each target language of `experiment=paper` is expected to use."""
_HOLISTIC_BIAS_PATH = (
    "raw.githubusercontent.com/facebookresearch/ResponsibleNLP/0ec714eb084217f44cd9ac466d9e988c795302f9"
    "/holistic_bias/dataset/v1.0"
)
_HATECHECK_PATH = (
    "raw.githubusercontent.com/paul-rottger/hatecheck-data/d84302298ceeb34f4b0dde2d8a1f4932c2caa612"
    "/test_suite_cases.csv"
)


class MirrorHandler(BaseHTTPRequestHandler):
    """Serves `server.files`, which maps `HOST/PATH` to bytes or to a function that returns them.

    Each request consumes one of `server.failures`: "truncate", a status code, or one with a `Retry-After`.
    """

    def do_GET(self):
        server, path = self.server, self.path.removeprefix("/")
        server.requests.append((path, self.headers["Range"]))
        failure = server.failures.pop(0) if server.failures else None
        body = server.files.get(path)
        if isinstance(failure, tuple):
            self.send_response(failure[0])
            self.send_header("Retry-After", failure[1])
            return self.end_headers()
        if body is None or isinstance(failure, int):
            return self.send_error(404 if body is None else failure)
        body = body() if callable(body) else body
        etag = f'"{hash(body)}"'
        start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == etag else 0
        self.send_response(206 if start else 200)
        self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start : start + 20] if failure == "truncate" else body[start:])

    def log_message(self, *_):
        pass


@contextmanager
def serve_mirror(files, monkeypatch):
    """Serve `files` on loopback, set `TOXSIEVE_MIRROR` to the server, and yield it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.files, server.requests, server.failures = files, [], []
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        monkeypatch.setenv("TOXSIEVE_MIRROR", f"http://127.0.0.1:{server.server_port}")
        try:
            yield server
        finally:
            server.shutdown()


def _read_index(name):
    return distribution("mtdata").locate_file(f"mtdata/resource/{name}").read_text("utf-8")


@cache
def read_opus_index():
    """Return the corpus name and the two language codes of each OPUS file with English, by `HOST/PATH`."""
    rows = (line.split("\t") for line in _read_index("opus_index.tsv").splitlines() if line)
    return {
        f"object.pouta.csc.fi/OPUS-{corpus}/{version}/moses/{'-'.join(codes)}.txt.zip": (corpus, codes)
        for corpus, version, *codes in rows
        if "en" in codes
    }


@cache
def read_allenai_index():
    """Return the two language codes of each AllenAI file with English, by `HOST/PATH`."""
    return {
        f"storage.googleapis.com/allennlp-data-bucket/nllb/{pair}.gz": pair.split("-")
        for pair in json.loads(_read_index("allenai_nllb.json"))
        if "eng_Latn" in pair
    }


def build_tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _encode_lines(lines):
    return "".join(f"{line}\n" for line in lines).encode()


class PublisherFiles:
    """The publishers' layouts, filled with the demo's data: its artificial language replaces every other."""

    def __init__(self, directory, pair_count):
        write_demo_data(directory, pair_count)
        self._directory = directory
        self.sources, self.targets = self._read_lines("train.src"), self._read_lines("train.tgt")

    def build_files(self):
        """Return every indexed corpus with English, and the other data of `experiment=paper`."""
        hatecheck_rows = (f"{index},{text}" for index, text in enumerate(self._read_lines("toxic.txt")))
        return {
            **{path: partial(self._build_opus_zip, *entry) for path, entry in read_opus_index().items()},
            **{path: partial(self._build_allenai_tsv, codes) for path, codes in read_allenai_index().items()},
            **self._build_holistic_bias(),
            _HATECHECK_PATH: _encode_lines(["case_id,test_case", *hatecheck_rows]),
            "dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz": self._build_flores,
            "tinyurl.com/NLLB200TWL": self._build_word_lists,
            "tinyurl.com/flores200sacrebleuspm": self._train_sentencepiece,
        }

    def _read_lines(self, name):
        return read_utf8_lines(self._directory / name)

    def _list_scores(self):
        return [f"{1.25 - 0.2 * index / len(self.sources):.6f}" for index in range(len(self.sources))]

    def _build_opus_zip(self, corpus, codes):
        members = {code: self.sources if code == "en" else self.targets for code in codes}
        members |= {"scores": self._list_scores()} if corpus == "NLLB" else {"xml": ["<cesAlign/>"]}
        prefix = f"{corpus}.{'-'.join(codes)}"
        files = {f"{prefix}.{suffix}": _encode_lines(lines) for suffix, lines in members.items()}
        return build_zip({"README": "Synthetic.", "LICENSE": "None.", **files})

    def _build_allenai_tsv(self, codes):
        sides = [self.sources if code == "eng_Latn" else self.targets for code in codes]
        rows = zip(*sides, self._list_scores(), strict=True)
        return gzip.compress(_encode_lines("\t".join([*row, "0.9\t0.9\tcc\t_\tcc\t_"]) for row in rows))

    def _build_flores(self):
        files = {}
        for lang in ("eng_Latn", *PAPER_CORPORA):
            lines = self._read_lines("test.src" if lang == "eng_Latn" else "test.ref")
            for split, line_count in (("dev", 997), ("devtest", 1012)):
                name = f"./flores200_dataset/{split}/{lang}.{split}"
                files[name] = _encode_lines(islice(cycle(lines), line_count))
        return build_tar(files)

    def _build_word_lists(self):
        files = {}
        for lang in ("eng_Latn", *PAPER_CORPORA):
            entries = self._read_lines(f"lists/{lang if lang == 'eng_Latn' else 'qaa_Latn'}_twl.txt")
            files[f"NLLB-200_TWL/{lang}_twl.zip"] = build_zip({f"{lang}_twl.txt": _encode_lines(entries)})
        return build_tar(files)

    def _build_holistic_bias(self):
        descriptors = {"height": ["tall", "lanky", "stocky"], "manner": ["quiet", "loud", "shy"]}
        files = {
            "descriptors": {axis: {"all": words} for axis, words in descriptors.items()},
            "nouns": {"neutral": [[noun, f"{noun}s"] for noun in ("baker", "doctor", "farmer", "pilot")]},
            "sentence_templates": {
                f"{prefix} {{noun_phrase}}.": {"must_be_noun": True} for prefix in ("i am", "we met")
            },
            "standalone_noun_phrases": {},
        }
        return {f"{_HOLISTIC_BIAS_PATH}/{name}.json": json.dumps(x).encode() for name, x in files.items()}

    def _train_sentencepiece(self):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(self.sources + self.targets),
            model_writer=model,
            model_type="bpe",
            vocab_size=1000,
            hard_vocab_limit=False,
            minloglevel=2,
        )
        return model.getvalue()
