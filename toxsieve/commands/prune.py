"""Remove the corpus stages that no current run refers to. No model, translation or result is removed.

A rerun rebuilds a removed stage only if it needs it, and retrains nothing because of it.

    toxsieve prune out=runs/paper dry_run=true
    toxsieve prune out=runs/paper intermediate=true
"""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass

from toxsieve.commands import status
from toxsieve.commands.run_types import open_run
from toxsieve.core.filesystem import format_byte_count
from toxsieve.core.settings import setting
from toxsieve.launch.pruning import CachePruner, PrunableStage, Retention, lock_idle_cache
from toxsieve.launch.registry import find_cache_users

_OPTIONS = {
    Retention.LINKED: "text",
    Retention.INTERMEDIATE: "intermediate",
    Retention.UNTRACKED: "untracked",
}
"""The setting that overrides each of these reasons. The others cannot be overridden."""
_EXPLANATIONS = {
    Retention.MODIFIED: "changed since they were written, or behind a symbolic link",
    Retention.OTHER_RUN: "used by another run on this cache",
    Retention.NEEDED: "needed by stages that are incomplete",
    Retention.UNVERIFIED: "written by release 0.1.0; run the sweep's command again first, which checks them",
    Retention.LINKED: "the kept pairs as text",
    Retention.INTERMEDIATE: "this run's intermediate corpus",
    Retention.UNTRACKED: "may be used by a run that was moved or deleted, or is from release 0.1.0",
}


@dataclass(kw_only=True)
class Settings(status.Settings):
    intermediate: bool = setting(False, "also remove this run's split, counted, encoded and packed corpus")
    text: bool = setting(False, "also remove each arm's kept pairs as text, in this run and its archives")
    untracked: bool = setting(False, "assume that no run uses the cache except those that are listed")
    dry_run: bool = setting(False, "only show what would be removed")


def run(settings: Settings) -> None:
    run_directory = open_run(settings.out)
    cache = run_directory.cache
    if not cache.list_stage_names():
        print(f"Nothing to remove: {cache.root} has no stages.")
        return
    overridden = {retention for retention, option in _OPTIONS.items() if getattr(settings, option)}
    with nullcontext() if settings.dry_run else lock_idle_cache(cache):
        users = find_cache_users(run_directory, open_run)
        pruner = CachePruner(run_directory, users)
        if not settings.dry_run:
            pruner.check_queue()
        stages = pruner.find_prunable_stages()
        removed = [stage for stage in stages if stage.retentions <= overridden]
        print(f"Runs that use {cache.root}:")
        print(*(f"  {each.path}" for each in (*users.current_runs, *users.archives)), sep="\n")
        print(
            *_format_kept(stages, overridden),
            *_format_removed(removed, settings.dry_run),
            sep="\n",
            flush=True,
        )
        if not settings.dry_run:
            pruner.prune_stages(stage.name for stage in removed)


def _format_kept(stages: list[PrunableStage], overridden: set[Retention]) -> list[str]:
    groups = defaultdict(list)
    for stage in stages:
        if retentions := [each for each in Retention if each in stage.retentions - overridden]:
            explanation = _EXPLANATIONS[retentions[0]]
            if retentions[0] in _OPTIONS:
                explanation += f"; to remove, add {' '.join(f'{_OPTIONS[each]}=true' for each in retentions)}"
            groups[explanation].append(stage)
    return [f"Keeping {_format_total(group)}: {explanation}." for explanation, group in groups.items()]


def _format_removed(stages: list[PrunableStage], dry_run: bool) -> list[str]:
    if not stages:
        return ["Nothing to remove."]
    rows = [f"{format_byte_count(each.byte_count):>10}  {each.name} {each.label}".rstrip() for each in stages]
    return [f"{'Would remove' if dry_run else 'Removing'} {_format_total(stages)}:", *rows]


def _format_total(stages: list[PrunableStage]) -> str:
    size = format_byte_count(sum(stage.byte_count for stage in stages))
    return f"{size} in {len(stages):,} stage{'s' * (len(stages) != 1)}"
