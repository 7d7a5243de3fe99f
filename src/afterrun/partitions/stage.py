"""Verifying a partitioned graph: plan the units, verify each partition, combine the verdicts."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from afterrun.core.codes import AMBIGUOUS_INPUT
from afterrun.core.findings import some
from afterrun.core.pool import Lost, Pool
from afterrun.core.results import StageResult
from afterrun.partitions import agreement, blame
from afterrun.partitions.balance import PartitionRow, imbalance_findings
from afterrun.partitions.claims import check_dataset_counts, usable_config, usable_dataset
from afterrun.partitions.config import NOUNS
from afterrun.partitions.dgl_load import require_dgl
from afterrun.partitions.evidence import gather_evidence
from afterrun.partitions.inputs import GraphInputs
from afterrun.partitions.invariants import Invariant
from afterrun.partitions.layout import make_layout
from afterrun.partitions.log import Gap, Log
from afterrun.partitions.outcomes import Outcomes, verdict_of
from afterrun.partitions.verify import Unit, Verdict, verify_partition

__all__ = ["Plan", "Unit", "Verdict", "combine", "plan", "verify_partition"]

# If one of these failed somewhere, the sums over all partitions have nothing to add.
_EXPLAINS_SUMS = (Invariant.DATASET, Invariant.VALUES, Invariant.ENDS, Invariant.ASSIGNMENT)


@dataclass(frozen=True)
class Plan:
    """`log` has what is already known of the graph as a whole."""

    inputs: GraphInputs
    log: Log
    units: tuple[Unit, ...] = ()


def plan(inputs: GraphInputs, scratch: Path, pool: Pool) -> Plan:
    """`scratch` must be empty, and must stay until `combine` has returned."""
    if inputs.load_with_dgl:
        require_dgl()
    log = Log()
    if len(inputs.configs) > 1:
        paths = [str(path) for path in inputs.configs]
        message = f"There are several partition configs: {some(paths)}. None was verified."
        log.remarks.append(AMBIGUOUS_INPUT(message, paths=paths))
        log.obstacle = Gap("there are several partition configs", AMBIGUOUS_INPUT.advice)
        return Plan(inputs, log)
    if not (config := usable_config(inputs, log)):
        log.obstacle = Gap("the partition config cannot be used")
        return Plan(inputs, log)
    dataset = usable_dataset(inputs, log)
    layout = make_layout(config, dataset, inputs.scope, scratch)
    if dataset:
        check_dataset_counts(layout, dataset, log)
    evidence = gather_evidence(layout, config.parts, dataset, inputs.assignment, pool, log)
    units = (
        Unit(i, own, layout, evidence, inputs.load_with_dgl) for i, own in enumerate(config.parts)
    )
    return Plan(inputs, log, tuple(units))


def combine(plan: Plan, verdicts: Sequence[Verdict | Lost]) -> StageResult:
    """`verdicts` are those of `plan.units`, in the same order."""
    whole = copy.deepcopy(plan.log)  # what follows adds to the logs, and may be run again
    own = [_received(unit, verdict) for unit, verdict in zip(plan.units, verdicts, strict=True)]
    logs = [verdict.log for verdict in own]
    if own:
        _weigh(plan.units, own, whole)
    invariants = [i for i in Invariant if i != Invariant.DGL_LOAD or plan.inputs.load_with_dgl]
    outcomes = Outcomes(whole, logs, invariants)
    check_rows = [outcomes.rows(unit.partition) for unit in plan.units]
    rows = _partition_rows(plan.units, own, [verdict_of(checks) for checks in check_rows])
    findings = [finding for log in (whole, *logs) for _, finding in log.errors]
    findings += [finding for log in (whole, *logs) for finding in log.remarks]
    findings += outcomes.findings()
    findings += imbalance_findings(rows, plan.inputs.max_imbalance) if rows else []
    checks = [row for own in check_rows for row in own]
    return StageResult(findings, outcomes.checks(), {"partition": rows, "partition_check": checks})


def _received(unit: Unit, verdict: Verdict | Lost) -> Verdict:
    if isinstance(verdict, Verdict):
        return replace(verdict, log=copy.deepcopy(verdict.log))
    log = Log(unit.partition, obstacle=Gap("a worker was lost"))
    log.remarks.append(verdict.finding(f"Partition {unit.partition}", partition=unit.partition))
    return Verdict(log)


def _weigh(units: Sequence[Unit], verdicts: Sequence[Verdict], whole: Log) -> None:
    """Add to the logs what only all verdicts together can show."""
    layout, evidence = units[0].layout, units[0].evidence
    logs = [verdict.log for verdict in verdicts]
    blame.drop_echoes(whole, verdicts, evidence.ledger)
    agreement.compare_schemas(layout, evidence.sources, verdicts, whole)
    unequal = agreement.unequal_sums(layout, evidence.catalog, verdicts)
    if not any(log.has_failed(*_EXPLAINS_SUMS) for log in (whole, *logs)):
        agreement.report_sums(layout, unequal, whole)
    open_disputes = blame.open_disputes(layout, evidence.sources, unequal)
    blame.word_faults(layout, [unit.files for unit in units], logs, open_disputes)


def _partition_rows(
    units: Sequence[Unit], verdicts: Sequence[Verdict], words: Sequence[str]
) -> list[PartitionRow]:
    has_mask = any(verdict.inventory.training_nodes is not None for verdict in verdicts)
    rows = []
    for unit, verdict, word in zip(units, verdicts, words, strict=True):
        nodes, edges = (unit.layout.sides[noun].starts(unit.partition) for noun in NOUNS)
        sizes, training_nodes = verdict.inventory.size_bytes, verdict.inventory.training_nodes
        rows.append(
            PartitionRow(
                partition=unit.partition,
                verdict=word,
                owned_nodes=nodes[-1] - nodes[0],
                halo_nodes=verdict.halo_nodes,
                owned_edges=edges[-1] - edges[0],
                halo_edges=verdict.halo_edges,
                cut_edges=verdict.cut_edges,
                feature_bytes=sum(sizes.values()) if len(sizes) == len(NOUNS) else None,
                training_nodes=(training_nodes or 0) if has_mask and "node" in sizes else None,
            )
        )
    return rows
