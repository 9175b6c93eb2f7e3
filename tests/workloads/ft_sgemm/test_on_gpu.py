import pytest
from support import validated

from workloads.contract import Context
from workloads.ft_sgemm import FtSgemm, tensor, tiled
from workloads.ft_sgemm.data import KINDS
from workloads.gpu.compiler import Compiler

pytestmark = pytest.mark.gpu

ODD = {"m": 201, "n": 139, "k": 333}
EVEN = {"m": 260, "n": 136, "k": 1100}  # long enough to be sliced
PORTABLE = Context(compiler=Compiler("compute_80"))
PROTECTED = [
    *(pytest.param("base", {"tile": tile}, Context(), id=tile) for tile in tiled.TILES),
    pytest.param("unfused", {}, Context(), id="unfused"),
    pytest.param("peak", {}, Context(), id="peak"),
    pytest.param("base", {"tile": "medium"}, Context(compiler=Compiler("compute_75")), id="without-cp.async"),
    pytest.param("peak", {}, PORTABLE, id="peak-mma.sync"),
    pytest.param("peak", {"data": "graded"}, Context(), id="peak-slow-path"),
]


@pytest.fixture(autouse=True)
def small_products_use_the_tensor_cores(monkeypatch):
    monkeypatch.setattr(tensor, "SMALL_VOLUME", 0)


def checked(variant, context=None, **fields):
    return validated(FtSgemm(**fields).prepare(variant, context or Context()))


def counts(check):
    return [check.details[name] for name in ("injected", "detected", "corrected")]


@pytest.mark.parametrize("sides", [ODD, EVEN])
@pytest.mark.parametrize(("variant", "fields", "context"), PROTECTED)
class TestProtectedVariants:
    def test_many_faults_in_a_tile_are_all_repaired(self, variant, fields, context, sides):
        clean = checked(variant, context, **sides, **fields, alpha=0.7, beta=-1.5)
        assert clean.passed and counts(clean) == [0, 0, 0]
        faulty = checked(variant, context, **sides, **fields, alpha=0.7, beta=-1.5, faults=60)
        assert faulty.passed and counts(faulty) == [60, 60, 60]
        assert not clean.alarms and not faulty.alarms

    def test_computing_every_group_again_changes_no_bit(self, variant, fields, context, sides, monkeypatch):
        """This is what rules out false alarms, whatever the data."""
        monkeypatch.setattr(tiled, "FLOOR", -1e6)
        monkeypatch.setattr(tensor, "FLOOR", -1e6)
        check = checked(variant, context, **sides, **fields)
        assert check.details["rechecked"] >= sides["m"] * sides["n"] / 64
        assert check.passed and counts(check) == [0, 0, 0]


@pytest.mark.parametrize(
    ("variant", "protect"), [("vendor", True), ("plain", True), ("unfused", False), ("peak", False)]
)
def test_without_protection_faults_make_the_point_invalid(variant, protect):
    assert checked(variant, **ODD, tile="large", protect=protect).passed
    check = checked(variant, **ODD, tile="large", protect=protect, faults=5)
    assert not check.passed and counts(check) == [5, 0, 0]


@pytest.mark.parametrize("data", KINDS)
@pytest.mark.parametrize("sides", [ODD, {"m": 1700, "n": 1700, "k": 500}, {"m": 130, "n": 130, "k": 9000}])
def test_peak_is_as_accurate_as_cublas_and_leaves_the_tensor_cores_only_for_graded_data(data, sides):
    case = FtSgemm(**sides, data=data).prepare("peak", Context())
    check = validated(case)
    assert check.passed and not check.alarms
    assert check.error <= 2 * check.details["vendor_error"]
    assert case.choices["path"] == ("fp32" if data == "graded" else "fp16_split")


@pytest.mark.parametrize("sides", [(1, 1, 1), (1, 4, 7), (5, 1, 64), (129, 132, 65), (3, 3, 5000)])
@pytest.mark.parametrize("variant", ["plain", "unfused", "base", "peak"])
def test_thin_shapes_validate(variant, sides):
    assert checked(variant, **dict(zip("mnk", sides, strict=True)), tile="large", beta=1.0).passed


def test_peak_leaves_a_small_product_to_one_fp32_kernel(monkeypatch):
    monkeypatch.undo()
    case = FtSgemm(**ODD, faults=9).prepare("peak", Context())
    check = validated(case)
    assert case.choices["path"] == "fp32"
    assert check.passed and counts(check) == [9, 9, 9]


def test_a_tile_is_picked_and_recorded_when_none_is_named():
    case = FtSgemm(**EVEN).prepare("base", Context())
    assert case.choices["tile"] in tiled.TILES
    assert validated(case).passed
