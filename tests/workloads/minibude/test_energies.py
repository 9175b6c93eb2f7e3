import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation
from support import sample, validated

from workloads.contract import BadInput, Context
from workloads.minibude import MiniBude
from workloads.minibude.culled import MAX_TILES, grids_of, groups_of
from workloads.minibude.deck import ATOM, ATOM_TYPE, Deck, read_deck
from workloads.minibude.generate import generate_deck
from workloads.minibude.layout import lay_out
from workloads.minibude.neighbours import neighbour_energies
from workloads.minibude.reference import reference_energies
from workloads.minibude.validation import check_energies

CPU = Context("cpu")
signed = st.sampled_from([-1.5, -0.25, 0.0, 0.5, 2.0])
atom_types = st.tuples(st.sampled_from([45, 68, 69, 70]), st.sampled_from([0.5, 1.5, 2.0]), signed, signed)


def two_atoms(ligand_type, protein_type, distances):
    poses = np.zeros((6, len(distances)), np.float32)
    poses[3] = distances
    protein, ligand = np.array([((0, 0, 0), 1)], ATOM), np.array([((0, 0, 0), 0)], ATOM)
    return Deck(protein, ligand, np.array([ligand_type, protein_type], ATOM_TYPE), poses)


@pytest.mark.parametrize("energies", [reference_energies, neighbour_energies])
@pytest.mark.parametrize(
    ("ligand", "protein", "distance", "twice_the_energy"),
    [
        ((45, 1, 0, 0), (45, 2, 0, 0), 0.75, 76 * 0.75),
        ((68, 1, 0, 0.5), (68, 2, 0, 2), 3.5, 45 * 0.75),
        ((69, 1, 0, 0.5), (70, 2, 0, 2), 3.5, -45 * 0.75),
        ((70, 1, 0, 0.5), (70, 2, 0, -2), 6, -45 * 0.25),
        ((45, 1, -1, 0), (45, 2, -2, 0), 5.75, -3 * 0.5),
        ((45, 1, -1, 0), (45, 2, 2, 0), 3.25, 3 * 0.75),
        ((45, 1, 0, 0), (45, 2, -2, 0), 3.25, -2 * 0.75),
        ((45, 1, -2, 0), (45, 2, 0, 0), 3.25, 0),
        ((45, 1, 1, 0), (45, 2, 2, 0), 3.25, 0),
    ],
)
def test_each_term_has_the_value_of_its_definition(energies, ligand, protein, distance, twice_the_energy):
    assert 2 * energies(two_atoms(ligand, protein, [distance]))[0] == pytest.approx(twice_the_energy)


@pytest.mark.parametrize("energies", [reference_energies, neighbour_energies])
@pytest.mark.parametrize(("name", "poses"), [("bm1", 100), ("bm2", 2)])
def test_both_methods_give_the_energies_of_real_decks(energies, name, poses):
    deck = read_deck(sample(f"minibude-decks/{name}")).resized(poses)
    assert check_energies(energies(deck), deck.energies, "").error < 3e-5


@given(st.integers(1, 60), st.integers(1, 9), st.integers(1, 40), st.integers(1, 20), st.integers(0, 99))
def test_the_two_methods_agree_for_any_counts(protein, ligand, types, poses, seed):
    deck = generate_deck(protein, ligand, seed, types, poses)
    np.testing.assert_allclose(reference_energies(deck), neighbour_energies(deck), atol=1e-9)


@given(atom_types, atom_types)
def test_the_table_of_terms_gives_the_energy_and_nothing_beyond_the_reach(ligand_type, protein_type):
    distances = np.arange(0, 11, 0.125)
    deck = two_atoms(ligand_type, protein_type, distances)
    layout, expected = lay_out(deck), 2 * reference_energies(deck)
    steric_slope, slope, offset, height = layout.terms(scale=4.0)[0, 0].T
    ramps = np.clip(4 * distances[:, None] * slope + offset, 0, 1) @ height
    np.testing.assert_allclose(76 * np.clip(1 + 4 * distances * steric_slope[0], 0, 1) + ramps, expected, atol=1e-9)
    assert not expected[distances >= layout.reaches[0, 0, 0]].any()


@given(st.integers(0, 99), st.sampled_from([0.2, 1, 4]))
def test_no_ligand_atom_outside_the_region_is_in_reach(seed, spread):
    deck = generate_deck(30, 4, seed, poses=50)
    deck = dataclasses.replace(deck, poses=deck.poses * np.float32(spread))
    layout = lay_out(deck)
    rotations = Rotation.from_euler("xyz", deck.poses[:3].T).as_matrix()
    placed = (deck.ligand["position"] @ rotations.transpose(0, 2, 1) + deck.poses[3:].T[:, None]).reshape(-1, 3)
    nearest = np.linalg.norm(placed[:, None] - deck.protein["position"], axis=2).min(axis=1)
    assert (np.abs(placed - layout.centre) < layout.half)[nearest < layout.reaches.max()].all()


@given(st.lists(st.integers(1, 100), min_size=1, max_size=6))
def test_groups_hold_every_ligand_atom_once_and_one_type_each(counts):
    types = np.repeat(np.arange(len(counts)), counts)
    first, count, kind = groups_of(types, 32).T
    assert 1 <= count.min() <= count.max() <= 32
    np.testing.assert_array_equal(np.repeat(kind, count), types)
    np.testing.assert_array_equal(first, count.cumsum() - count)


@given(st.tuples(*[st.floats(0.5, 1e5)] * 3), st.integers(1, 1 << 26))
def test_a_grid_fits_in_shared_memory_whatever_the_shape_of_the_region(half, poses):
    layout = dataclasses.replace(lay_out(generate_deck(9, 9, 0, poses=1)), half=np.array(half))
    tiles = grids_of(layout, poses)[:, :3].prod(axis=1)
    assert 1 <= tiles.min() <= tiles.max() <= MAX_TILES


def test_the_generated_deck_is_like_a_protein():
    deck = generate_deck(938, 26, seed=0)
    distances = pdist(deck.protein["position"])
    neighbours = 2 * np.count_nonzero(distances < 5) / 938
    energies = reference_energies(deck.resized(200))
    assert distances.min() > 1.4
    assert 15 < neighbours < 35
    assert energies.min() < 0 < 100 < np.median(energies)  # a few poses fit, and most clash
    assert generate_deck.__wrapped__(938, 26, seed=0).inputs_hash == deck.inputs_hash


@pytest.mark.parametrize(
    ("energy", "expected", "passes"),
    [
        (-100.02, -100, True),
        (-100.03, -100, False),
        (100, -100, False),
        (0.002, 0, True),
        (0.003, 0, False),
        (np.nan, -100, False),
        (np.inf, 100, False),
    ],
)
def test_one_wrong_pose_fails_validation(energy, expected, passes):
    check = check_energies(np.array([5, 7, energy, 9]), np.array([5.0, 7, expected, 9]), "")
    assert check.passed == passes
    assert check.message.startswith("1 of 4 poses are wrong; pose 2 ") != passes


@pytest.mark.parametrize(("energies", "method"), [(True, "ref_energies.out"), (False, "k-d tree")])
def test_the_reference_passes_and_an_unwritten_output_fails(save, energies, method):
    folder = save(generate_deck(50, 6, seed=3, poses=20), energies=energies)
    case = MiniBude(deck=str(folder), poses=47).prepare("reference", CPU)
    check = validated(case)
    assert check.passed
    assert method in check.method
    case.reset()
    assert not case.check().passed


def test_a_wrong_negative_energy_in_a_deck_fails_the_run(save):
    folder = save(generate_deck(200, 6, seed=0, poses=50))
    energies = np.loadtxt(folder / "ref_energies.out")
    pose = energies.argmin()
    assert energies[pose] < -5
    energies[pose] -= 0.005
    np.savetxt(folder / "ref_energies.out", energies)
    check = validated(MiniBude(deck=str(folder)).prepare("reference", CPU))
    assert not check.passed
    assert f"pose {pose} " in check.message


def test_the_reference_refuses_hours_of_work():
    with pytest.raises(BadInput, match="size=test"):
        MiniBude(generated_protein=2672, generated_ligand=2672).prepare("reference", CPU)


def test_rates_count_interactions_and_nominal_flops():
    rates = MiniBude(generated_protein=100, generated_ligand=10, poses=7).prepare("reference", CPU).nominal
    assert [(rate.name, round(rate.amount * 1e9)) for rate in rates] == [
        ("ginteractions_per_s", 7000),
        ("nominal_gflops", 7 * (28 + 10 * (20 + 100 * 40))),
    ]


def test_probes_offer_more_poses_and_for_base_other_settings():
    assert MiniBude().probes("base") == {"poses": [262144, 1048576], "block": [64, 256], "ppwi": [2, 4]}
    large = MiniBude(generated_protein=2672, generated_ligand=2672, poses=1 << 20)
    assert large.probes("peak") == {"poses": [1 << 21]}
