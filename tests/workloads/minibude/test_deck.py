import struct

import numpy as np
import pytest
from omegaconf import OmegaConf
from support import ROOT, sample

from workloads.contract import BadInput, Context
from workloads.minibude import MiniBude
from workloads.minibude.deck import MAX_POSES, read_deck
from workloads.minibude.generate import generate_deck

SMALL = generate_deck(40, 5, seed=1, poses=12)


def overwrite(offset, layout, value):
    return lambda data: data[:offset] + struct.pack(layout, value) + data[offset + 4 :]


def test_a_deck_reads_back_as_it_was_written(save):
    deck = read_deck(save(SMALL))
    for part in ("protein", "ligand", "forcefield", "poses"):
        np.testing.assert_array_equal(getattr(deck, part), getattr(SMALL, part))


@pytest.mark.parametrize(("name", "protein", "ligand"), [("bm1", 938, 26), ("bm2", 2672, 2672)])
def test_a_real_deck_runs_all_its_poses(name, protein, ligand):
    workload = MiniBude(deck=str(sample(f"minibude-decks/{name}")))
    assert workload.problem() == {"deck": name, "protein": protein, "ligand": ligand, "poses": 65536}


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("protein.in", lambda data: data[:-3], r"protein\.in: 637 bytes .* cut short"),
        ("ligand.in", lambda data: b"", r"ligand\.in: 0 bytes"),
        ("forcefield.in", lambda data: data[:-1], r"forcefield\.in: 335 bytes"),
        ("forcefield.in", lambda data: data[:16], r"protein\.in: atom .* forcefield\.in has only types 0 to 0"),
        ("poses.in", lambda data: data[:-4], r"poses\.in: 284 bytes"),
        ("poses.in", lambda data: data[:-24], r"ref_energies\.out: 12 energies, but poses\.in has 11 poses"),
        ("poses.in", overwrite(4 * 15, "<f", np.inf), r"poses\.in: pose 3 holds inf"),
        ("ligand.in", overwrite(28, "<i", -1), r"ligand\.in: atom 1 has type -1"),
        ("ligand.in", overwrite(32, "<f", np.nan), r"ligand\.in: atom 2 holds nan"),
        ("forcefield.in", overwrite(4, "<f", 0), r"forcefield\.in: type 0 has radius 0"),
        ("forcefield.in", overwrite(24, "<f", np.nan), r"forcefield\.in: type 1 holds nan"),
        ("ref_energies.out", lambda data: data.split(b"\n", 1)[1], r"ref_energies\.out: 11 energies"),
        ("ref_energies.out", lambda data: b"nan\n" + data, r"ref_energies\.out: line 1 is 'nan'"),
        ("ref_energies.out", lambda data: b"1,5\n" + data, r"ref_energies\.out: line 1 is '1,5'"),
        ("ref_energies.out", lambda data: data.decode().encode("utf-16"), r"ref_energies\.out: not UTF-8"),
    ],
)
def test_a_damaged_deck_is_refused_at_planning_naming_the_file(save, name, damage, message):
    folder = save(SMALL)
    workload = MiniBude(deck=str(folder))
    assert workload.problem()["poses"] == 12  # and this good reading must not be remembered
    (folder / "new").write_bytes(damage((folder / name).read_bytes()))
    (folder / "new").replace(folder / name)
    with pytest.raises(BadInput, match=message):
        workload.problem()


def test_a_missing_folder_or_file_is_named(save):
    folder = save(SMALL)
    with pytest.raises(BadInput, match="elsewhere: no such folder"):
        read_deck(folder / "elsewhere")
    with pytest.raises(BadInput, match=r"poses\.in: not a folder"):
        read_deck(folder / "poses.in")
    (folder / "ligand.in").unlink()
    with pytest.raises(BadInput, match=r"ligand\.in: cannot read"):
        read_deck(folder)


def test_a_broken_link_to_the_energies_is_not_taken_for_a_deck_without_them(save):
    folder = save(SMALL, energies=False)
    assert read_deck(folder).energies is None
    (folder / "ref_energies.out").symlink_to("gone")
    with pytest.raises(BadInput, match=r"ref_energies\.out: cannot read"):
        read_deck(folder)


def test_energies_saved_on_windows_read_the_same(save):
    clean, other = save(SMALL), save(SMALL, "other")
    text = (clean / "ref_energies.out").read_text().replace("\n", " \r\n")
    (other / "ref_energies.out").write_bytes(f"\ufeff{text}\r\n".encode())
    np.testing.assert_array_equal(read_deck(other).energies, read_deck(clean).energies)


def test_sizes_past_the_limits_are_refused_without_reading_them(save):
    folder = save(SMALL)
    with (folder / "poses.in").open("wb") as file:
        file.truncate(24 * (MAX_POSES + 1))
    with pytest.raises(BadInput, match=r"poses\.in: 67,108,865 poses, and the limit is"):
        read_deck(folder)
    with pytest.raises(BadInput, match="pairs a pose"):
        MiniBude(generated_protein=10**6, generated_ligand=10**6).problem()


def test_an_unchanged_deck_is_read_once(save):
    folder = save(SMALL)
    assert read_deck(folder) is read_deck(folder)


@pytest.mark.parametrize("typed", ["~/décks/my deck/", ".", "../my deck"])
def test_the_deck_is_named_for_its_folder_however_the_path_is_typed(save, tmp_path, monkeypatch, typed):
    monkeypatch.chdir(save(SMALL, "décks/my deck"))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert MiniBude(deck=typed).problem() == {"deck": "my deck", "protein": 40, "ligand": 5, "poses": 12}


def test_poses_are_cut_or_repeated_with_their_energies(save):
    deck = read_deck(save(SMALL))
    for count in (5, 29):
        resized = deck.resized(count)
        np.testing.assert_array_equal(resized.poses, np.tile(deck.poses, 3)[:, :count])
        np.testing.assert_array_equal(resized.energies, np.tile(deck.energies, 3)[:count])


@pytest.mark.parametrize(
    ("poses", "max_interactions", "expected"),
    [(None, None, 12), (None, 1000, 5), (None, 1, 1), (None, 10**9, 12), (30, 1000, 30)],
)
def test_the_number_of_poses_asked_for_wins_over_the_size(save, poses, max_interactions, expected):
    workload = MiniBude(deck=str(save(SMALL)), poses=poses, max_interactions=max_interactions)
    assert workload.problem()["poses"] == expected


@pytest.mark.parametrize(("size", "poses"), [("test", 1), ("ref", 100), ("large", 100)])
def test_only_the_test_size_cuts_a_named_deck(save, size, poses):
    sizes = OmegaConf.load(ROOT / "conf/workload/minibude.yaml").sizes
    folder = save(generate_deck(1000, 1000, seed=0, poses=100), energies=False)
    assert MiniBude(deck=str(folder), **sizes[size]).problem()["poses"] == poses


def test_the_inputs_hash_follows_the_contents_and_not_the_name(save):
    def hashed(seed=0, **fields):
        return MiniBude(**fields).prepare("reference", Context("cpu", seed)).inputs_hash

    same = hashed(deck=str(save(SMALL, "a/deck")))
    assert hashed(deck=str(save(SMALL, "b/copy"))) == same
    assert hashed(deck=str(save(generate_deck(40, 5, seed=2, poses=12), "c/deck"))) != same
    assert hashed(seed=0, poses=4) != hashed(seed=1, poses=4)
