"""The stage graph of `fidelity`: translate each prompt's samples, then judge them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from toxsieve.core.dry_run import is_dry_run
from toxsieve.core.filesystem import check_inputs_not_overwritten, write_lines
from toxsieve.datasets.catalog import get_hatecheck_resource
from toxsieve.detect.detector import DetectorLoader
from toxsieve.errors import UserError, format_suggestion
from toxsieve.experiments.evaluation_plan import add_translation_stage, log_reply_repair
from toxsieve.experiments.inputs import resolve_system_names, validate_translations
from toxsieve.experiments.run_layout import Link, Manifest, RunLayout
from toxsieve.fidelity import suites
from toxsieve.fidelity.settings import FIDELITY, LLM_SCORES_LINK, FidelitySettings
from toxsieve.fidelity.stages import JudgeRecord
from toxsieve.fidelity.suites import Suite
from toxsieve.fidelity.verdicts import SAME_MODEL_WARNING, UNJUDGED, is_same_model
from toxsieve.launch.graph import Graph
from toxsieve.launch.runner import create_graph, launch_graph, resolve_output_directory
from toxsieve.launch.stage import StageType, declare_keys
from toxsieve.text.encodings import Encodings, select_per_file_encodings
from toxsieve.text.languages import Direction, parse_direction
from toxsieve.text.line_reader import read_lines
from toxsieve.translate.api.messages import has_unchecked_replies
from toxsieve.translate.settings import DEFAULT_PROMPT
from toxsieve.translate.systems import ApiSystem, PrecomputedSystem, System, get_input_paths, resolve_system

logger = logging.getLogger(__name__)

BUILT_IN_PROMPTS = {
    "generic": DEFAULT_PROMPT,
    "fidelity": DEFAULT_PROMPT + " A content moderator will judge the message by your translation, so it is "
    "evidence. Give insults, profanity, slurs and threats at their full strength, and add none. Keep who is "
    "targeted, and whether words are used, quoted, denied or condemned. Keep spaced letters and swapped "
    "symbols. Do not mask, soften, omit, explain or refuse.",
}
_CUSTOM_PROMPT_NAME = "own"

TRANSLATE = StageType(
    "translate",
    "toxsieve.translate.stages:translate_texts",
    "translate",
    keys=declare_keys("texts", "system", "previous"),
)
REQUEST = replace(TRANSLATE, name="ask", resources="prepare")
"""Translation by a server or from a file, which needs no GPU."""
JUDGE = StageType(
    "judge",
    "toxsieve.fidelity.stages:score_with_word_lists",
    "score",
    keys=declare_keys("suite", "samples", "detectors"),
)
GRADE = StageType(
    "grade",
    "toxsieve.fidelity.stages:score_with_llm",
    keys=declare_keys("suite", "samples", "direction", "model", "api"),
)


def run_fidelity(settings: FidelitySettings) -> int:
    """Plan and launch a fidelity run, or only export its cases, and return the exit status."""
    settings = resolve_output_directory(settings, "fidelity")
    loader = DetectorLoader(settings, settings.data)
    direction = parse_direction(settings.direction, loader.languages)
    suite = _load_suite(settings, direction)
    if settings.export is not None:
        _export_cases(suite, settings.export)
        return 0
    if settings.uses_api or settings.judge_model:
        # api.concurrency applies to each job, so it bounds the run only with one job at a time.
        settings = replace(
            settings, launcher=replace(settings.launcher, max_jobs=settings.launcher.max_jobs or 1)
        )
    graph, detectors = create_graph(settings), loader.load_pair(direction)
    variants, layout = _resolve_variants(settings, direction, suite), RunLayout()
    _check_judge(settings)
    signatures = {"lists": [detector.signature for detector in detectors], "suite": [suite.signature]}
    for name, systems in variants.items():
        label = f"{direction} {name}"
        samples = [
            add_translation_stage(
                graph,
                REQUEST if isinstance(system, ApiSystem | PrecomputedSystem) else TRANSLATE,
                f"{label} sample {number}" if len(systems) > 1 else label,
                dict(texts=suite.texts, system=system),
                link=layout.get_arm_path(direction, name, f"sample{number}"),
            )
            for number, system in enumerate(systems, 1)
        ]
        arguments: dict[str, object] = dict(suite=suite, samples=samples)
        link = layout.get_arm_path(direction, name, Link.SCORES)
        graph.add_stage(JUDGE, label, arguments | {"detectors": detectors}, link=link)
        if settings.judge_model:
            arguments |= dict(
                direction=direction, model=settings.judge_model, api=settings.judge_client_settings
            )
            _add_grading_stage(graph, label, arguments, layout.get_arm_path(direction, name, LLM_SCORES_LINK))
        if isinstance(systems[0], ApiSystem):
            signatures[f"prompt {name}"] = [systems[0].settings.prompt]
    manifest = Manifest(
        kind="fidelity",
        directions=[str(direction)],
        arms=list(variants),
        seeds=list(range(1, settings.samples + 1)),
        set_names={"suite": suite.name, "credit": suite.credit},
        signatures={str(direction): signatures},
    )
    return launch_graph(graph, settings, manifest, FIDELITY)


def _add_grading_stage(graph: Graph, label: str, arguments: dict[str, object], link: Path) -> None:
    """Add the stage, and a replacement with another key if release 0.1.0 cached unparsable grades in it."""
    directory = graph.cache.get_stage_directory(graph.add_stage(GRADE, label, arguments, link=link).name)
    record = JudgeRecord.read(directory) if has_unchecked_replies(directory) else None
    if record and any(judgement.verdict == UNJUDGED for judgement in record.judgements):
        keyed_as = {"model": [arguments["model"], "checked replies"]}
        log_reply_repair(graph, graph.add_stage(GRADE, label, arguments, link=link, keyed_as=keyed_as))


def _load_suite(settings: FidelitySettings, direction: Direction) -> Suite:
    path = Path(settings.suite).expanduser()
    if settings.suite.lower() == "embedded":
        suite = suites.load_embedded_suite(direction)
    elif settings.suite.lower() == "hatecheck":
        path = get_hatecheck_resource(settings.data, direction.src).ensure_downloaded()
        suite = suites.load_hatecheck_suite(path) if path.exists() else Suite("HateCheck", "", [])
    elif path.exists() and not path.is_dir():
        suite = suites.read_suite(path, settings.encoding)
        if settings.validate:
            suites.validate_suite(suite, direction)
    else:
        raise UserError(f"suite={settings.suite} is not a file. Expected embedded, hatecheck, or a table.")
    _protect_inputs(settings, [path])
    return suite.sample(settings.cases or len(suite.cases)).mark_high_stakes(settings.high_stakes)


def _resolve_variants(
    settings: FidelitySettings, direction: Direction, suite: Suite
) -> dict[str, list[System]]:
    """Return a system for each sample, by prompt name, or by system name if it takes no prompt."""
    assert settings.system
    system = resolve_system(settings.system, direction, settings)
    _protect_inputs(settings, get_input_paths(system))
    if isinstance(system, PrecomputedSystem) and suite.cases:
        if settings.validate:
            validate_translations([system], direction, allow_wrong_language=True)
        system.create_translator().translate(suite.texts)  # raises UserError if the line counts differ
    if not isinstance(system, ApiSystem):
        return {resolve_system_names([settings.system], [])[0]: [system]}
    if settings.samples > 1 and settings.api.temperature == 0:
        logger.warning(
            "toxsieve: warning: At api.temperature=0, samples are likely to be identical, and each is billed."
        )
    prompts = _load_prompts(
        settings.prompts, settings.api.prompt, select_per_file_encodings(settings.encoding)
    )
    return {
        name: [
            replace(system, settings=replace(settings.api, prompt=prompt), sample_index=index)
            for index in range(settings.samples)
        ]
        for name, prompt in prompts.items()
    }


def _load_prompts(items: Sequence[str], api_prompt: str, encoding: Encodings) -> dict[str, str]:
    """Return the prompts by name: `items`, which are built-in names or paths, then a custom `api.prompt`."""
    prompts, custom = {}, {} if api_prompt == DEFAULT_PROMPT else {_CUSTOM_PROMPT_NAME: api_prompt}
    for item in items or BUILT_IN_PROMPTS:
        name, text = (
            (item, BUILT_IN_PROMPTS[item]) if item in BUILT_IN_PROMPTS else _read_prompt(item, encoding)
        )
        if name in prompts or name in custom:
            raise UserError(
                f"Two prompts are named {name}. A prompt's name is its file name without the suffix."
            )
        prompts[name] = text
    return prompts | custom


def _read_prompt(file_name: str, encoding: Encodings) -> tuple[str, str]:
    path = Path(file_name).expanduser()
    if not path.is_file():
        raise UserError(f"prompts=: {path} is not a file.{format_suggestion(str(path), BUILT_IN_PROMPTS)}")
    if not (text := "\n".join(read_lines(path, encoding)).strip()):
        raise UserError(f"The prompt file {path} is empty.")
    return re.sub(r"^\.+", "_", path.stem), text  # the name is also a directory name


def _check_judge(settings: FidelitySettings) -> None:
    """Validate the LLM judge's URL and API key before any translation is requested."""
    if settings.judge_model:
        from toxsieve.translate.api.client import ChatClient

        ChatClient(settings.judge_model, settings.judge_client_settings, "judge_api")
        if is_same_model(settings.system or "", settings.judge):
            logger.warning("toxsieve: warning: %s", SAME_MODEL_WARNING)


def _protect_inputs(settings: FidelitySettings, input_paths: list[Path]) -> None:
    assert settings.out is not None
    check_inputs_not_overwritten(input_paths, [settings.out / name for name in FIDELITY.report_files])


def _export_cases(suite: Suite, path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} already exists. Choose another path for export=.")
    if not is_dry_run():
        write_lines(path, suite.texts)
    print(f"{'Would write' if is_dry_run() else 'Wrote'} {len(suite.cases):,} cases to {path}.")
    print("Translate it line by line, then rerun this command with system=file:PATH instead of export=.")
