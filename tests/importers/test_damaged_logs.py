"""However a log is saved, cut or damaged, it gives the same results, fewer, or a clear refusal."""

import math
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import UserError
from orchestrator.importers.formats import parse_log

LOGS = {path.stem: path.read_text() for path in Path(__file__).with_name("logs").glob("*.log")}
each_log = pytest.mark.parametrize("name", sorted(LOGS))
prose = st.lists(st.from_regex(r"[A-Za-zé ,.]{0,40}", fullmatch=True), max_size=3).map(
    lambda lines: "".join(f"{line}\n" for line in lines)
)


def read(text):
    try:
        log = parse_log(text.encode())
    except UserError as error:
        assert "\n" not in str(error)
        return [], [str(error)]
    return [result for run in log.runs for result in run.results], log.notes


@each_log
@settings(max_examples=20)
@given(
    ending=st.sampled_from(["\n", "\r\n", "\r", " \n", "\n\n"]),
    space=st.sampled_from([" ", "\t", "   ", "\u00a0"]),
    indent=st.sampled_from(["", "    "]),
    mark=st.sampled_from(["", "\ufeff"]),
    before=prose,
    after=prose,
)
def test_line_ends_spacing_and_surrounding_text_change_nothing(name, ending, space, indent, mark, before, after):
    lines = [indent + re.sub(r"[ \t]+", space, line) for line in (before + LOGS[name] + after).splitlines()]
    assert parse_log((mark + ending.join([*lines, ""])).encode()) == parse_log(LOGS[name].encode())


@each_log
def test_a_missing_last_line_break_changes_nothing(name):
    assert parse_log(LOGS[name].rstrip().encode()) == parse_log(LOGS[name].encode())


@each_log
def test_a_log_cut_anywhere_gives_its_first_results_unchanged_and_says_so(name):
    text = LOGS[name]
    whole, _ = read(text)
    counts = set()
    for length in range(0, len(text), 1 + len(text) // 700):
        found, notes = read(text[:length])
        assert found == whole[: len(found)]
        counts.add(len(found))
        # Nothing in MAGMA's output tells how many rows were to come.
        between_rows = name == "magma" and text[:length].rstrip().endswith(("ok", "failed"))
        in_other_text = name == "magma" and "a library's complaint".startswith(text[:length].rstrip().split("\n")[-1])
        if found and len(found) < len(whole) and not between_rows and not in_other_text:
            assert any("cut short" in note for note in notes), text[:length]
    assert len(counts) > 2


@each_log
@settings(max_examples=150)
@given(data=st.data())
def test_damage_never_crashes_or_gives_a_time_that_cannot_be(name, data):
    words = re.split(r"([^\w.]+)", LOGS[name])
    junk = st.sampled_from(["", "0", "0.00", "-1", "nan", "inf", "1e99", "1e-99", "9" * 400, "1,5", "\n", "\x00", "٣"])
    for _ in range(data.draw(st.integers(1, 4))):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(junk)
    for result in read("".join(words))[0]:
        assert 0 < result.seconds < math.inf
        assert result.fault or all(math.isfinite(metric.value) for metric in result.metrics.values())


def test_decimal_commas_are_never_read_as_other_numbers():
    for name in ("minibude", "magma", "specaccel"):
        assert read(re.sub(r"(?<=\d)\.(?=\d)", ",", LOGS[name]))[0] == []
