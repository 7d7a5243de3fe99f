"""Inspecting a job's folder: its name, and the input of each stage."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from afterrun.core.codes import NOT_CHECKED
from afterrun.core.errors import AfterrunError, UnreadableFileError
from afterrun.core.findings import Finding, counted, some
from afterrun.core.scope import Scope
from afterrun.core.tree import Tree, scan
from afterrun.jobs.config import Config, config_file, named_path, read_config
from afterrun.jobs.fingerprint import Fingerprint, fingerprint

if TYPE_CHECKING:
    from afterrun.launch.inputs import LaunchInputs
    from afterrun.legacy.inputs import LegacyInputs
    from afterrun.partitions.inputs import GraphInputs
    from afterrun.profiles.inputs import ProfileInputs, Selection

# What cannot be entered under such a name is lost input. Anything else may be none of ours.
_INPUT_NAME = re.compile(
    r".*ascend_(pt|ms)|ASCEND_PROFILER_OUTPUT|PROF_.*|.*\.pt\.trace\.json(\.gz)?"
    r"|(analysis|communication|step_trace|hccl_raw|profiler_|ascend_|msprof_|msmonitor_).*\.(db|csv|json)"
)


class NothingFoundError(AfterrunError):
    """The folder holds no input at all."""


@dataclass(frozen=True)
class Job:
    """A job as its folder stands now. A stage with no input is `None`."""

    name: str
    identity: str
    folder: Path
    config: Config = field(default_factory=Config)
    tree: Tree | None = None
    findings: tuple[Finding, ...] = ()  # those of inspecting it
    launch: "LaunchInputs | None" = None
    legacy: "LegacyInputs | None" = None
    profiles: "ProfileInputs | None" = None
    graph: "GraphInputs | None" = None
    checks_recorded: bool = False  # whether the launch variables in its captures are checked

    @cached_property
    def stage_prints(self) -> dict[str, Fingerprint]:
        stages = {
            "launch": self.launch,
            "legacy": self.legacy,
            "profiles": self.profiles,
            "partitions": self.graph,
        }
        # Converted files are profiles too, so the profile stage changes with their source.
        prints: dict[str, Fingerprint] = {}
        for stage, inputs in stages.items():
            upstream = prints.get("legacy") if stage == "profiles" else None
            if inputs is not None:
                prints[stage] = fingerprint(stage, inputs, upstream, files=inputs.files)
        return prints

    @cached_property
    def state(self) -> Fingerprint:
        """Of all that a run depends on."""
        prints = self.stage_prints.values()
        digests = [each.digest for each in prints]
        own = [config_file(self.tree)] if self.tree else []
        config = fingerprint(files=filter(None, own))
        digest = fingerprint(
            self.identity, self.config, self.findings, self.checks_recorded, digests
        ).digest
        return Fingerprint(digest, max([config.modified_s, *(each.modified_s for each in prints)]))


def job_at(folder: Path, name: str = "") -> Job:
    """A folder is its own job, unless a name joins it to other folders of the same owner."""
    folder = folder.resolve()
    identity = f"name:{folder.stat().st_uid}:{name}" if name else f"path:{folder}"
    return Job(name or folder.name or str(folder), identity, folder)


def open_job(folder: Path, name: str = "", scope: Scope | None = None) -> Job:
    """List the folder and read its `afterrun.toml`. The `with_` functions then find the inputs."""
    tree = scan(folder, scope)
    config = read_config(tree)
    job = job_at(tree.root, name or config.name.strip())
    return replace(job, config=config, tree=tree, findings=tuple(_refusals(tree.refused)))


def inspect_job(
    folder: Path,
    name: str = "",
    scope: Scope | None = None,
    selection: "Selection | None" = None,
    *,
    load_with_dgl: bool = False,
) -> Job:
    job = with_launch(open_job(folder, name, scope))
    job = with_graph(with_profiles(job, selection), load_with_dgl=load_with_dgl)
    if not (job.launch or job.profiles or job.graph):
        raise nothing_found(job, "a DGL partition config", "a rank table", "*.env or env.txt")
    return replace(job, checks_recorded=True)


def with_launch(job: Job, recorded: tuple[Path, ...] = ()) -> Job:
    from afterrun.launch.inputs import find_launch

    tree, named = tree_of(job), job.config.inputs
    env_file, rank_table = named_path(tree, named.env_file), named_path(tree, named.rank_table)
    launch = find_launch(tree, env_file=env_file, rank_table=rank_table, recorded=recorded)
    return replace(job, launch=launch)


def with_profiles(job: Job, selection: "Selection | None" = None) -> Job:
    """Captures, and a legacy tree that will become some. Both use the launch's rank table."""
    from afterrun.legacy.inputs import find_legacy
    from afterrun.profiles.formats import find_sources
    from afterrun.profiles.inputs import ProfileInputs, Selection

    named = job.config.inputs
    table = job.launch.rank_table if job.launch else None
    legacy_tree, profile_tree = (
        _subtree(tree_of(job), it) for it in (named.legacy, named.profiles)
    )
    legacy = find_legacy(legacy_tree, rank_table=table)
    sources = tuple(find_sources(profile_tree))
    trees = (tree_of(job), legacy_tree, profile_tree)
    refused = {error.path: error for tree in trees for error in tree.refused}
    job = replace(job, findings=tuple(_refusals(refused.values())))
    if not sources and not legacy:
        return job
    table = table or (legacy.rank_table if legacy else None)
    profiles = ProfileInputs(profile_tree.root, sources, table, selection or Selection())
    return replace(job, legacy=legacy, profiles=profiles)


def with_graph(
    job: Job,
    partitions: Path | None = None,
    dataset: Path | None = None,
    assignment: Path | None = None,
    *,
    load_with_dgl: bool = False,
) -> Job:
    from afterrun.partitions.inputs import find_graph

    tree, named = tree_of(job), job.config.inputs
    graph = find_graph(
        tree,
        partitions=partitions or named_path(tree, named.partitions),
        dataset=dataset or named_path(tree, named.dataset),
        assignment=assignment or named_path(tree, named.assignment),
        load_with_dgl=load_with_dgl,
        max_imbalance=job.config.thresholds.max_partition_imbalance,
    )
    return replace(job, graph=graph)


def tree_of(job: Job) -> Tree:
    return job.tree or scan(job.folder)


def nothing_found(job: Job, *others: str) -> AfterrunError:
    from afterrun.profiles.formats import FORMATS

    kinds = [*(known.looks_like for known in FORMATS), "a legacy cluster_profiler/", *others]
    looked = f"Nothing to analyse in {job.folder}. Looked at any depth for: {'; '.join(kinds)}."
    if not job.findings:
        return NothingFoundError(looked)
    # What we may not read is a failure, where a folder without any input is just no job.
    return AfterrunError(f"{job.findings[0].message} {job.findings[0].advice} {looked}")


def _subtree(tree: Tree, given: str) -> Tree:
    path = named_path(tree, given)
    return scan(path, tree.scope) if path else tree


def _refusals(refused: Iterable[UnreadableFileError]) -> Iterator[Finding]:
    others = []
    for error in refused:
        if _INPUT_NAME.fullmatch(error.path.name):
            yield error.finding()
        else:
            others.append(error)
    if others:
        listed = some([f"{error.path} ({error.cause})" for error in others], 3)
        yield NOT_CHECKED(
            f"Did not look into {counted(len(others), 'path')}: {listed}.",
            advice=f"Nothing, unless input lies there. Then: {others[0].advice}",
            paths=[str(error.path) for error in others[:100]],
        )
