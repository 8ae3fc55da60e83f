"""The select stage of an arm that has its own corpus: a mask over the main corpus, and the added pairs."""

from pathlib import Path

import numpy as np

from toxsieve.corpus.blocks import DropReason
from toxsieve.corpus.partitions import PartitionMetadata, get_drop_reasons_path, list_partitions
from toxsieve.errors import UserError
from toxsieve.filters.arms import Arm
from toxsieve.filters.external_corpus import ExternalSummary, get_main_reasons_directory
from toxsieve.filters.selection_writer import SelectionWriter
from toxsieve.filters.statistics import SplitSummary
from toxsieve.train.added_pairs import get_added_directory
from toxsieve.train.stages import pack_added_pairs


def select_external_arm(
    output_directory: Path,
    *,
    partitions: Path,
    matched: Path,
    added_cleaned: Path,
    added_encoded: Path,
    data: Path,
    arm: Arm,
) -> None:
    """Write what `select_arm` does, the `ExternalSummary`, and the packed corpus of the added pairs.

    Without added pairs the digest is that of the mask, so an arm with the same mask shares its models.

    Args:
        partitions: The split stage of the main corpus, and `data` its pack stage.
        matched: The arm's match stage. `added_cleaned` and `added_encoded` are the stages of its partitions.

    Raises:
        UserError: The arm has no pair.
    """
    external = ExternalSummary.read(matched).apply_cleaning(matched, added_cleaned)
    if not (external.shared_count or external.added_count):
        dropped = ", ".join(f"{cause} {count:,}" for cause, count in external.dropped.items())
        raise UserError(f"The arm {arm.name} keeps no pair of its corpus. Dropped: {dropped}.")
    external.write(output_directory)
    writer = SelectionWriter(arm, SplitSummary.read(partitions))
    for name in list_partitions(partitions):
        reasons = np.load(get_drop_reasons_path(get_main_reasons_directory(matched), name))
        is_clean = np.isin(reasons, (DropReason.KEPT, DropReason.EXTERNAL))
        writer.add_partition(reasons, is_clean, PartitionMetadata.read(partitions, name).corpus_indices)
    added_directory = get_added_directory(output_directory)
    if external.added_count:
        pack_added_pairs(added_directory, partitions=matched, encoded=added_encoded, data=data)
    writer.write_files(output_directory, external.added_count, sorted(added_directory.glob("*")))
