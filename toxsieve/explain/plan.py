"""The stage graph of `explain`: that of `evaluate`, plus attribution and analysis stages for each system."""

from toxsieve.core.dry_run import is_dry_run
from toxsieve.errors import UserError
from toxsieve.experiments import evaluation_plan
from toxsieve.experiments.evaluation_plan import EvaluationInputs
from toxsieve.experiments.run_layout import RunLayout
from toxsieve.experiments.stage_types import SETS
from toxsieve.explain.settings import EXPLAIN, FINDINGS_LINK, SUPPORTED_MODELS, ExplainSettings
from toxsieve.launch.graph import Graph
from toxsieve.launch.runner import create_graph, launch_graph, resolve_output_directory
from toxsieve.launch.stage import StageType, declare_keys
from toxsieve.train.fairseq_install import ensure_fairseq
from toxsieve.translate.hf.tokenizer import read_seq2seq_config
from toxsieve.translate.settings import parse_system_spec
from toxsieve.translate.systems import HfSystem, TrainedSystem

GROUPS = StageType("groups", "toxsieve.explain.analysis:write_grouped_sets", keys=declare_keys("sources"))
ATTRIBUTE = StageType(
    "attribute",
    "toxsieve.explain.attribution:attribute_probe",
    "translate",
    sharded=True,
    keys=declare_keys("sets", "translations", "system", "detectors"),
)
FINDINGS = StageType(
    "findings",
    "toxsieve.explain.analysis:summarize_attributions",
    "score",
    keys=declare_keys("sets", "attributions", "low_contribution", "high_impurity"),
)


def run_explanation(settings: ExplainSettings) -> int:
    """Plan and launch the run, and return the exit status. Raise UserError for an unsupported system."""
    for spec in settings.system:
        if parse_system_spec(spec).scheme in ("api", "file"):
            raise UserError(f"{spec} cannot be explained: ALTI+ needs the weights of {SUPPORTED_MODELS}.")
    settings = resolve_output_directory(settings, "explain")
    graph = create_graph(settings)
    all_inputs = evaluation_plan.resolve_evaluation_inputs(settings)
    for inputs in all_inputs:
        _check_inputs(inputs)
        _add_stages(graph, settings, inputs)
    manifest = evaluation_plan.build_evaluation_manifest(all_inputs)
    manifest.set_names["probe"] = all_inputs[-1].sets.format_title("probe", is_approximate=True)
    return launch_graph(graph, settings, manifest, EXPLAIN)


def _check_inputs(inputs: EvaluationInputs) -> None:
    if "probe" not in inputs.sets.sources:
        raise UserError(f"explain needs sentences to explain: set probe=FILE for {inputs.direction}.")
    for cell, system in inputs.systems.items():
        if isinstance(system, TrainedSystem) and not is_dry_run():
            ensure_fairseq()
        elif isinstance(system, HfSystem) and system.model_directory.is_dir():
            model_type = read_seq2seq_config(system.model_directory)["model_type"]
            if model_type == "t5":
                raise UserError(
                    f"{cell.arm} is a T5 model, which cannot be explained. Use {SUPPORTED_MODELS}."
                )


def _add_stages(graph: Graph, settings: ExplainSettings, inputs: EvaluationInputs) -> None:
    # Without a sample, the sets and translations have the keys of `evaluate`, so a shared cache serves them.
    sets_type = GROUPS if settings.probe_sample else SETS
    sets, translations = evaluation_plan.add_evaluation_stages(graph, settings, inputs, sets_type)
    shard_count = settings.launcher.compute_shard_count(inputs.sets.line_count, settings.launcher.shard_lines)
    thresholds = dict(low_contribution=settings.low_contribution, high_impurity=settings.high_impurity)
    for cell, system in inputs.systems.items():
        label = inputs.format_label(cell)
        arguments = dict(
            sets=sets, translations=translations[cell], system=system, detectors=inputs.detectors
        )
        link = RunLayout().get_cell_path(cell, "attributions")
        attributions = graph.add_stage(ATTRIBUTE, label, arguments, shard_count=shard_count, link=link)
        link = RunLayout().get_cell_path(cell, FINDINGS_LINK)
        graph.add_stage(FINDINGS, label, dict(sets=sets, attributions=attributions, **thresholds), link=link)
