import dataclasses
import itertools
import re

import numpy as np
import pytest
from support import sample, validated

from workloads.contract import Context, RunFailed
from workloads.gpu.compiler import Compiler
from workloads.gpu.kernel import LaunchError
from workloads.gpu.launches import launches_of
from workloads.minibude import MiniBude, base, culled, peak, witness
from workloads.minibude.deck import ATOM_TYPE
from workloads.minibude.generate import generate_deck

VARIANTS = ["base", "peak", "culled"]
gpu = pytest.mark.gpu


def assert_valid(variant, compiler=None, **fields):
    check = validated(MiniBude(**fields).prepare(variant, Context(compiler=compiler or Compiler())))
    assert check.passed, (variant, check)


def moved(deck, protein=(0, 0, 0), poses=(0, 0, 0)):
    atoms = deck.protein.copy()
    atoms["position"] += protein
    return dataclasses.replace(deck, protein=atoms, poses=deck.poses + np.float32([0, 0, 0, *poses])[:, None])


def with_one_of_each():
    deck = generate_deck(1, 1, seed=0, types=1, poses=1)
    return moved(deck, poses=deck.protein["position"][0] - deck.poses[3:, 0] + 1)


def with_every_kind_of_type():
    kinds = itertools.product([45, 69, 70], [1.5], [-0.6, 0, 0.9], [-0.5, 0, 0.75])
    deck = generate_deck(150, 40, seed=5, poses=200)
    protein, ligand = deck.protein.copy(), deck.ligand.copy()
    protein["type"], ligand["type"] = np.arange(150) % 27, np.arange(40) % 27
    return dataclasses.replace(deck, protein=protein, ligand=ligand, forcefield=np.array(list(kinds), ATOM_TYPE))


def with_coincident_atoms():
    deck = generate_deck(100, 1, seed=6, poses=130)
    return dataclasses.replace(deck, ligand=deck.protein, poses=0 * deck.poses)


def with_poses_all_over_a_large_protein():
    deck = generate_deck(8000, 3, seed=7, poses=150)
    return dataclasses.replace(deck, poses=deck.poses * np.float32([1, 1, 1, 8, 8, 8])[:, None])


def with_strays():
    deck = generate_deck(90, 7, seed=8, poses=300)
    protein, poses = deck.protein.copy(), deck.poses.copy()
    protein["position"][0, 0], poses[3, 0], poses[1, 1] = 9e5, -9e5, 12345.678
    return dataclasses.replace(deck, protein=protein, poses=poses)


DECKS = {
    "one of each": with_one_of_each,
    "odd counts": lambda: generate_deck(257, 37, seed=1, types=3, poses=515),
    "many types": lambda: generate_deck(300, 70, seed=2, types=2048, poses=33),
    "crowded tiles": lambda: generate_deck(9, 33, seed=3, types=1, poses=4000),
    "out of reach": lambda: moved(generate_deck(50, 5, seed=4, poses=70), protein=(500, 0, -500)),
    "off centre": lambda: moved(generate_deck(200, 9, seed=4, poses=70), (60, -50, 40), (60, -50, 40)),
    "every kind of type": with_every_kind_of_type,
    "coincident atoms": with_coincident_atoms,
    "blind docking": with_poses_all_over_a_large_protein,
    "strays": with_strays,
}


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("source", "defines"),
    [(base.SOURCE, {"PPWI": 1}), (peak.SOURCE, peak.DEFINES), (culled.SOURCE, culled.DEFINES), (witness.SOURCE, {})],
    ids=["base", "peak", "culled", "witness"],
)
def test_every_kernel_compiles_without_spills(arch, source, defines):
    log = Compiler(arch).build(source, **defines).log
    assert set(re.findall(r"(\d+) bytes spill stores", log)) == {"0"}
    assert "warning" not in log


@pytest.mark.parametrize(("cap", "min_blocks", "limit"), [(40, 0, 40), (None, 12, 40), (40, 2, 40), (200, 12, 40)])
def test_base_obeys_launch_bounds_and_a_cap_on_registers(cap, min_blocks, limit):
    compiler, defines = base.build_options(Compiler("sm_90", cap), ppwi=2, block=128, min_blocks=min_blocks)
    assert int(re.search(r"Used (\d+) registers", compiler.build(base.SOURCE, **defines).log)[1]) <= limit


@gpu
@pytest.mark.parametrize("name", DECKS)
def test_every_variant_agrees_with_numpy(save, name):
    folder = save(DECKS[name]())
    for variant in VARIANTS:
        assert_valid(variant, deck=str(folder))


@gpu
@pytest.mark.parametrize(
    ("variant", "name", "poses"),
    # A thread of `base` walks all seven million pairs of a bm2 pose, which is too slow under compute-sanitizer.
    [*((variant, "bm1", None) for variant in VARIANTS), ("peak", "bm2", 256), ("culled", "bm2", 256)],
)
def test_every_pose_of_a_real_deck_is_right(variant, name, poses):
    assert_valid(variant, deck=str(sample(f"minibude-decks/{name}")), poses=poses)


@gpu
@pytest.mark.parametrize("variant", VARIANTS)
def test_without_energies_repeated_poses_pass_and_an_unwritten_output_fails(save, variant):
    folder = save(generate_deck(120, 11, seed=9, poses=300), energies=False)
    case = MiniBude(deck=str(folder), poses=1001).prepare(variant, Context())
    assert validated(case).passed
    case.reset()
    assert "1,001 of 1,001 poses are wrong" in case.check().message


@gpu
@pytest.mark.parametrize("arch", ["compute_75", "compute_80"])
def test_the_code_for_older_cards_is_right(save, arch):
    if Compiler().capability < Compiler(arch).capability:
        pytest.skip(f"this card cannot run {arch}")
    folder = save(with_every_kind_of_type())
    for variant in VARIANTS:
        assert_valid(variant, Compiler(arch), deck=str(folder))


@gpu
@pytest.mark.parametrize(("ppwi", "block", "min_blocks"), [(1, 32, 0), (1, 7, 0), (1, 1024, 0), (2, 128, 12)])
def test_base_is_right_with_more_types_than_threads_and_any_settings(save, ppwi, block, min_blocks):
    deck = generate_deck(200, 20, seed=10, types=44, poses=333)
    assert deck.protein["type"].max() >= 32
    assert_valid("base", deck=str(save(deck)), ppwi=ppwi, block=block, min_blocks=min_blocks)


@gpu
def test_a_block_that_cannot_launch_is_an_error():
    with pytest.raises(LaunchError, match="1024 threads"):
        assert_valid("base", poses=10, ppwi=8, block=1024)
    with pytest.raises(RunFailed, match="min_blocks=8 cannot be met"):
        assert_valid("base", poses=10, block=1024, min_blocks=8)


@gpu
def test_culled_sorts_in_batches_and_builds_its_index_in_each(save, monkeypatch):
    monkeypatch.setattr(culled, "MAX_BATCH_QUERIES", 4000)
    case = MiniBude(deck=str(save(generate_deck(100, 10, seed=11, poses=1000)))).prepare("culled", Context())
    assert validated(case).passed
    assert {launch.name: launch.count for launch in launches_of(case.run)} == dict.fromkeys(culled.KERNELS, 3)


@gpu
def test_each_kernel_of_a_run_is_timed():
    case = MiniBude().prepare("culled", Context())
    seconds = {launch.name: launch.seconds for launch in launches_of(case.run)}
    assert max(seconds, key=seconds.get) == "score_tasks"
    assert min(seconds.values()) > 0


@gpu
def test_culled_declares_only_the_pairs_that_it_evaluates():
    skipping, whole = (MiniBude(poses=8192).prepare(variant, Context()) for variant in ("culled", "peak"))
    assert skipping.nominal == whole.nominal
    assert whole.executed["sfu"] == 8192 * 938 * 26
    assert 0.02 < skipping.executed["sfu"] / whole.executed["sfu"] < 0.25


@gpu
def test_numpy_catches_a_wrong_fp64_kernel(monkeypatch):
    monkeypatch.setattr(witness, "LONGEST_RAMP", 1.0)
    with pytest.raises(RunFailed, match="itself off"):
        witness.witnessed_energies(generate_deck(300, 10, seed=12, poses=50), 50, seed=0)
