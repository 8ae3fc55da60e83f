"""Which stages of a graph a launch has to run. Finding them changes nothing in the cache."""

from enum import Enum, auto

from toxsieve.launch.cache import find_stages_to_evict, has_damaged_retained_files
from toxsieve.launch.graph import Graph
from toxsieve.launch.report_directory import RunType


class PendingReason(Enum):
    MISSING = auto()
    DAMAGED = auto()
    OUTDATED = auto()
    """It was computed from a damaged stage that a rerun need not reproduce."""
    PRUNED = auto()


type PendingStages = dict[str, PendingReason]
"""By stage name."""


def find_pending_stages(graph: Graph, run_type: RunType) -> PendingStages:
    """Return the stages that need a job, including those that may yet turn out equivalent to another.

    A pruned stage needs one only if it has a link, a pending stage reads it, or a retained file is damaged.
    """
    cache, stages = graph.cache, [invocation.stage for invocation in graph.invocations]
    damage_by_name = find_stages_to_evict(cache, stages, graph.nondeterministic_names)
    required_names, pending = set(graph.links.values()), dict[str, PendingReason]()
    for stage in reversed(stages):
        name = stage.name
        if name in damage_by_name:
            pending[name] = PendingReason.DAMAGED if damage_by_name[name] else PendingReason.OUTDATED
        elif cache.is_pruned(name):
            patterns = run_type.prunable_files.get(stage.type_name, ())
            if name in required_names or has_damaged_retained_files(cache, name, patterns):
                pending[name] = PendingReason.PRUNED
        elif not cache.has_output(name):
            # The equivalence digest of a damaged stage is unknown until it has run again.
            digest_stages = (stage.digest_stage, *stage.equivalence_candidates)
            if any(each in damage_by_name for each in digest_stages) or not cache.is_complete(stage):
                pending[name] = PendingReason.MISSING
        if name in pending:
            required_names.update(stage.dependencies)
    return pending
