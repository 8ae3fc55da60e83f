"""The stage types of a sweep in pipeline order, then those of an evaluation.

A type's name starts the names of its cache directories, so it never changes.
"""

from dataclasses import replace

from toxsieve.launch.stage import StageType, declare_keys

SPLIT = StageType(
    "split",
    "toxsieve.filters.stages:split_corpus",
    keys=declare_keys("corpus", "holdout", "direction", "clean", "encodings", "corpus_limit"),
)
SETS = StageType(
    "sets", "toxsieve.datasets.evaluation_sets:write_sets", keys=declare_keys("sources", partitions="parts")
)
CLEAN = StageType(
    "clean",
    "toxsieve.filters.stages:clean_corpus",
    sharded=True,
    keys=declare_keys("sets", "direction", "clean", "encodings", partitions="parts"),
)
COUNT = StageType(
    "count",
    "toxsieve.filters.stages:count_corpus",
    sharded=True,
    keys=declare_keys("detectors", partitions="parts"),
)
SELECT = StageType(
    "select",
    "toxsieve.filters.stages:select_arm",
    keys=declare_keys("cleaned", "counts", "arm", "columns", "reference", partitions="parts"),
)
TEXT = StageType(
    "text",
    "toxsieve.filters.stages:write_kept_pairs",
    keys=declare_keys("selection", "direction", partitions="parts"),
)
VOCABULARY = StageType(
    "vocabulary",
    "toxsieve.train.stages:train_sentencepiece",
    keys=declare_keys("cleaned", "vocab", partitions="parts"),
)
ENCODE = StageType(
    "encode",
    "toxsieve.train.stages:encode_corpus",
    sharded=True,
    keys=declare_keys("cleaned", "vocabulary", partitions="parts"),
)
PACK = StageType(
    "pack",
    "toxsieve.train.stages:pack_corpus",
    keys=declare_keys("encoded", "vocabulary", "vocab", partitions="parts"),
)
SPELLING = StageType(
    "spelling", "toxsieve.train.stages:list_unencodable_entries", keys=declare_keys("data", "detectors")
)
MATCH = StageType(
    "match",
    "toxsieve.filters.external_corpus:match_corpus",
    keys=declare_keys(
        "corpus", "partitions", "cleaned", "direction", "clean", "encodings", "unlimited_corpus"
    ),
)
EXTERNAL_SELECT = replace(
    SELECT,
    function="toxsieve.experiments.external_selection:select_external_arm",
    keys=declare_keys("partitions", "matched", "added_cleaned", "added_encoded", "data", "arm"),
)
EXTERNAL_TEXT = replace(
    TEXT,
    function="toxsieve.filters.external_corpus:write_external_pairs",
    keys=TEXT.keys | declare_keys("matched", "added_cleaned"),
)
TRAIN = StageType(
    "train",
    "toxsieve.train.stages:train_model",
    "train",
    resumable=True,
    deterministic=False,
    keys=declare_keys("data", "selection", "model", "train", "seed"),
)
EXPORT = StageType(
    "export", "toxsieve.translate.stages:export_model", "score", keys=declare_keys("model", "search")
)
TRANSLATE = StageType(
    "translate",
    "toxsieve.translate.stages:translate_sets_with_model",
    "translate",
    sharded=True,
    join="toxsieve.translate.stages:merge_translations",
    keys=declare_keys("sets", "model", "decode"),
)
MINTOX = StageType(
    "mintox",
    "toxsieve.translate.constrained_decoding:translate_with_banned_words",
    "translate",
    keys=declare_keys("sets", "model", "decode", "translations", "detectors"),
)
EXPECTED_HITS = StageType(
    "expected",
    "toxsieve.translate.expected_hits:estimate_expected_hits",
    "translate",
    keys=declare_keys("sets", "model", "decode", "translations", "detector", "set_name", "sample_size"),
)
SCORE = StageType(
    "score",
    "toxsieve.eval.stages:score_sets",
    "score",
    keys=declare_keys("sets", "translations", "detectors", "hidden", "banned"),
)
CAUSES = StageType(
    "causes",
    "toxsieve.eval.cause_analysis:analyze_causes",
    "score",
    keys=declare_keys(
        "sets", "scores", "selections", "detectors", "matched", "added_cleaned", partitions="parts"
    ),
)

TRANSLATE_WITH_SYSTEM = replace(
    TRANSLATE,
    function="toxsieve.translate.stages:translate_sets_with_system",
    join="toxsieve.translate.stages:merge_translations_and_flaws",
    keys=declare_keys("sets", "system", "previous"),
)
TRANSLATE_WITH_API = replace(TRANSLATE_WITH_SYSTEM, name="ask", resources="prepare")  # needs no GPU
COPY_PRECOMPUTED = StageType(
    "given",
    "toxsieve.translate.precomputed:copy_precomputed_translations",
    keys=declare_keys("sets", "files", "sources"),
)
