"""GPU requests and the binding of ranks to devices, on a real SLURM whose GPUs are placeholder files.

The first node has eight of type a100, and the second eight of type h100.
"""

import pytest

from tests.launch_fixtures import ROOT

ALL_GPUS = "0,1,2,3,4,5,6,7"
NODES = ("127.0.0.1", "127.0.0.2")


@pytest.fixture
def start_trainings(make_toy, tmp_path, slurm, wait_for):
    """Return a function that runs the toy graph until all ranks run, and returns their start records."""
    toy = make_toy(tmp_path, "launcher=slurm", "launcher.train.cpus=1")

    def start(*arguments, arms="a", rank_count=1, **environment):
        names = [f"train-{arm}{rank or ''}" for arm in arms for rank in range(rank_count)]
        toy.set_flags(*(f"{name}.hold" for name in names))
        toy.run(f"arms=[{','.join(arms)}]", *arguments, **environment)
        wait_for(lambda: all(map(toy.read_starts, names)) or slurm.is_queue_empty())
        assert not toy.read_starts("count")[0]["gpus"]
        return [toy.read_starts(name)[0] for name in names]

    yield start
    toy.run_command("cancel")
    wait_for(slurm.is_queue_empty)


def get_devices(starts):
    return [(start["environment"]["SLURMD_NODENAME"], start["selected_gpu"]) for start in starts]


def test_trainings_on_one_node_each_get_their_own_gpu_of_the_requested_type(start_trainings):
    starts = start_trainings("launcher.train.gpu_type=h100", arms="ab", CUDA_VISIBLE_DEVICES="5")
    assert sorted(start["gpus"] for start in starts) == ["0", "1"]
    assert sorted(get_devices(starts)) == [(NODES[1], "0"), (NODES[1], "1")]


def test_eight_ranks_select_eight_gpus(start_trainings):
    starts = start_trainings("launcher.train.gpus=8", "launcher.gpu_type=a100", rank_count=8)
    assert {(start["gpus"], start["environment"]["WORLD_SIZE"]) for start in starts} == {(ALL_GPUS, "8")}
    assert get_devices(starts) == [(NODES[0], str(index)) for index in range(8)]


def test_sixteen_ranks_on_two_nodes_form_one_process_group(start_trainings):
    starts = start_trainings("launcher.train.gpus=8", "launcher.train.nodes=2", rank_count=16)
    assert get_devices(starts) == [(node, str(index)) for node in NODES for index in range(8)]
    names = ("WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
    [(world_size, address, _)] = {tuple(start["environment"][name] for name in names) for start in starts}
    assert (world_size, address) == ("16", NODES[0])


def test_ranks_that_each_see_one_gpu_select_different_ones(start_trainings):
    """The job also inherits no environment, so only `setup` lets it import the toy stages."""
    options = ("launcher.train.sbatch.gpus-per-task=1", "launcher.train.sbatch.export=NONE")
    setup = f"launcher.setup=[export PYTHONPATH={ROOT}]"
    starts = start_trainings("launcher.train.gpus=2", *options, setup, rank_count=2)
    assert [start["gpus"] for start in starts] == [start["selected_gpu"] for start in starts] == ["0", "1"]
