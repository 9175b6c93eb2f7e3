"""Read a log with the definition that would have run its program, so that each format is written once."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import msgspec
from msgspec.structs import replace
from omegaconf import OmegaConf

from orchestrator.config.checking import checked
from orchestrator.config.compose import SHIPPED, Composer, ready_made
from orchestrator.config.definition import Definition
from orchestrator.config.expand import compositions, sweeps_of
from orchestrator.errors import UserError
from orchestrator.importers.log import Format, Result, Run, digest
from orchestrator.importers.log_format import LogFormat, is_aborted
from orchestrator.plan.credentials import refuse_secrets
from orchestrator.records import secrets
from orchestrator.records.metrics import fault_in
from orchestrator.records.schema import Metric, Point, Scalar, Validation, by_key
from orchestrator.text import uninterpolated, unknown
from workloads.command import Command
from workloads.command.finding import Text
from workloads.contract import RunFailed
from workloads.text import readable, without_rank_prefixes

SIZE = "ref"


class Readers:
    """`words` say what the logs do not, as in workload.params.test=all_reduce_perf."""

    def __init__(self, words: Sequence[str] = (), workload: str | None = None, workdir: Path = Path()) -> None:
        self.words = words
        self._readers: dict[str, Reader] = {}
        self.named = Reader(workload, words, Composer(workdir.resolve())) if workload else None

    @functools.cached_property
    def _shipped(self) -> Composer:
        """Never a user's file of the same name, so that everyone gets the same records from a log."""
        return Composer(SHIPPED.parent)

    def recognising(self, content: bytes) -> list["Reader"]:
        text = _squeezed(without_rank_prefixes(readable(content)))
        signs = {name: file["log"].get("sign") or file["log"]["begins"] for name, file in ready_made().items()}
        names = [name for name, sign in signs.items() if re.search(sign, text, re.MULTILINE)]
        names = [name for name in names if not any(name in ready_made()[other]["defaults"] for other in names)]
        for name in names:
            if name not in self._readers:
                self._readers[name] = Reader(name, self.words, self._shipped)
        return [self._readers[name] for name in names]


def ready_made_titles() -> list[str]:
    return list(dict.fromkeys(file["log"]["title"] for file in ready_made().values()))


@dataclass(frozen=True)
class _Shape:
    nodes: int
    ranks_per_node: int | None


class Reader:
    def __init__(self, workload: str, words: Sequence[str], composer: Composer) -> None:
        self._is_shipped = composer.path_of("workload", workload) == SHIPPED / "workload" / f"{workload}.yaml"
        (sweep,), _ = sweeps_of([f"workload={workload}", *words], composer)
        if swept := [key for key, word in sweep.items() if len(word.values) > 1]:
            raise UserError(f"a log is of one configuration, so {swept[0]} takes one value")
        self._given = {key.removeprefix("workload.") for key in sweep}
        self._definition = definition = Definition(next(compositions(sweep, composer)), composer)
        if OmegaConf.is_missing(definition.node, "program"):
            definition.node.program = workload
        values = definition.values(SIZE)
        with definition.named_errors():
            refuse_secrets(values, "workload")
            self._log = checked(LogFormat, values.get("log") or {}, "workload.log.")
            self._log.check()
            command = definition.checked(values)[1]
        if not (isinstance(command, Command) and command.metrics):
            raise UserError(f"{workload} cannot read a log: that takes the definition of a program, with `metrics`")
        self._command = command
        self._points: dict[str, Point] = {}
        name = definition.header.name
        self.format = Format(re.sub(r"[^\w.-]", "_", name), self._log.title or name, lambda _: iter(()), whole=True)

    def runs(self, content: bytes) -> Iterator[Run]:
        return starmap(self._run, self._log.runs(self._text(content)))

    def _text(self, content: bytes) -> str:
        """Only a ready-made `log`, which has a title, is written for single spaces."""
        text = self._command.as_text(content)
        return _squeezed(text) if self._log.title else text

    def named_runs(self, content: bytes) -> list[Run]:
        """For a log that the user says is this program's. One that shows no sign of it, or of a crash, is refused."""
        runs = list(self.runs(content))
        text = self._text(content)
        sign = self._log.sign or self._log.begins
        if sign:
            is_ours = bool(re.search(sign, text, re.MULTILINE))
        else:
            is_ours = bool(self._command.rejection([Text("", text)])) or self._command.finds_any([Text("", text)])
        if not (is_ours or is_aborted(text)):
            raise UserError(f"it is not a log of {self.format.title}: none of that definition's patterns is found")
        return runs

    def _run(self, text: str, date: float | None) -> Run:
        log, runs_on = self._log, self._definition.header.runs_on
        evidence = digest(log.own_part(text).split())
        participants = log.participants_of(text)
        card = next((each.before for each in participants if each.before), None)
        on_gpu = bool(card) or log.says_gpu(text, otherwise=runs_on != "cpu")
        stated = log.stated(text)
        unstated = [name for name, value in stated.items() if value is None and f"params.{name}" not in self._given]
        point = self._point({k: v for k, v in stated.items() if v is not None}, self._shape(text))
        # Each run's own, so that two unnamed tests are never taken for one.
        if unstated:
            params = {**point.params["params"], **dict.fromkeys(unstated, unknown(evidence[:8]))}
            problem = {
                f"params.{name}": value for name, value in params.items() if f"params.{name}" not in point.settings
            }
            point = replace(point, params={"params": params}, problem=problem)
        metrics, fault, failure = self._outcome(text, point)
        command = self._command
        has_patterns = (command.expect, command.reject, command.checked) != (None, None, None)
        checks = bool(fault) or (has_patterns and not command.is_unchecked([Text("the log", text)]))
        result = Result(
            workload=point.workload,
            variant=point.variant,
            problem={},
            point=point,
            seconds=None if failure else log.duration_s(text),
            metrics=metrics,
            evidence=digest(evidence, date) if failure and date else evidence,  # two nights can fail alike
            fault=secrets.scrub(fault),
            failure=secrets.scrub(failure),
            validation=Validation(error=int(bool(fault)), tolerance=0, method="expected output")
            if checks and not failure
            else None,
            on_host=not on_gpu,
        )
        notes = [f"it does not state {name}: import it again with workload.params.{name}=VALUE" for name in unstated]
        return Run(
            results=[result],
            notes=[] if failure else notes,
            finished_at=date,
            gpu=card,
            node=participants[0].node if participants else "",
            participants=participants,
            build=log.build_of(text),
        )

    def _outcome(self, content: str, point: Point) -> tuple[dict[str, Metric], str, str]:
        """The metrics, why the answer is wrong, and why there is no result."""
        texts = [Text("the log", content, may_be_cut=True)]
        if rejection := self._command.rejection(texts):
            return {}, rejection.message, ""
        if unfinished := self._log.unfinished(content):
            return {}, "", unfinished
        if not (check := self._command.check(texts)).passed:
            return {}, check.message, ""
        try:
            found = self._command.read(lambda source: texts, point.nodes * (point.ranks_per_node or 1))
        except RunFailed as error:
            return {}, "", str(error)
        metrics = by_key(
            replace(msgspec.convert(metric, Metric, from_attributes=True), name=name)
            for name, rows in found.items()
            for metric in rows
        )
        failure = fault_in(metrics.values())
        return ({}, "", failure) if failure else (metrics, "", "")

    def _shape(self, text: str) -> _Shape:
        """A user's own definition says how its program runs. A ready-made one's defaults say nothing of a log."""
        command = self._command
        nodes, ranks = self._log.nodes_and_ranks(text)
        nodes = nodes or (command.nodes if "nodes" in self._given or not self._is_shipped else 1)
        each = ranks // nodes or (
            command.ranks_per_node if "ranks_per_node" in self._given or not self._is_shipped else 1
        )
        return _Shape(nodes, (each or 1) if nodes * (each or 1) > 1 or command.ranks_per_node else None)

    def _point(self, stated: dict[str, Scalar], shape: _Shape) -> Point:
        key = repr((stated, shape))
        if key not in self._points:
            command = self._command
            given = {name: value for name, value in command.params.items() if f"params.{name}" in self._given}
            params = {**(given if self._is_shipped else command.params), **stated}
            self._points[key] = Point(
                index=0,
                workload=self._definition.header.name,
                variant="base",
                partition="",
                device="gpu",
                params={"params": params},
                settings=tuple(f"params.{name}" for name in command.tuning if name in params),
                problem=self._problem(params),
                external=True,
                nodes=shape.nodes,
                ranks_per_node=shape.ranks_per_node,
            )
        return self._points[key]

    def _problem(self, params: dict[str, Scalar]) -> dict[str, Scalar]:
        """The problem of a run with these parameters, if they are all that the definition has. Then the two pair."""
        command, definition = self._command, self._definition
        own = {name: value for name, value in command.params.items() if name not in command.tuning}
        known = {name: value for name, value in params.items() if name not in command.tuning}
        if known.keys() != own.keys() or any(isinstance(known[n], str) != isinstance(own[n], str) for n in own):
            return {f"params.{name}": value for name, value in known.items()}
        for name in params.keys() & self._log.params.keys() & command.params.keys():
            value = params[name]
            definition.node.params[name] = uninterpolated(value) if isinstance(value, str) else value
        with definition.named_errors():
            return definition.problem(definition.checked(definition.values(SIZE))[1], SIZE)


def _squeezed(text: str) -> str:
    """Without blank lines, and with single spaces, so that a log reads the same after it was pasted or respaced."""
    lines = [" ".join(words) for line in text.split("\n") if (words := line.split())]
    return "\n".join(lines) + ("\n" if text[-1:].isspace() else "")
