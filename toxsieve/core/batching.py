"""Batching sequences of similar length, to minimize padding."""

from collections.abc import Callable, Iterator, Sequence


def batch_by_length(
    lengths: Sequence[int], budget: int, get_cost: Callable[[int], int] = int, allow_padding: bool = True
) -> Iterator[list[int]]:
    """Yield batches of indices into `lengths`, from the shortest sequences to the longest.

    Args:
        budget: The maximum cost of a batch of several sequences: their number times the cost of the longest.
        get_cost: Gives the cost of a sequence of some length. By default the cost is the length.
        allow_padding: If False, all sequences of a batch have the same length.
    """
    costs = {length: get_cost(length) for length in set(lengths)}
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        exceeds_budget = (len(batch) + 1) * costs[lengths[index]] > budget
        if batch and (exceeds_budget or not (allow_padding or lengths[index] == lengths[batch[0]])):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
