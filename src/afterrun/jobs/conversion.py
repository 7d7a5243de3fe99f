"""A job's legacy tree, converted into our own work folder so that it can be read like the rest."""

from dataclasses import replace
from pathlib import Path

from afterrun.core.pool import Pool
from afterrun.core.results import StageResult
from afterrun.core.tree import scan
from afterrun.legacy import stage as legacy
from afterrun.profiles.formats import find_sources
from afterrun.profiles.inputs import ProfileInputs


def convert(inputs: legacy.LegacyInputs, destination: Path, pool: Pool) -> StageResult:
    return legacy.convert(legacy.plan(inputs), destination, pool)


def with_converted(inputs: ProfileInputs, destination: Path) -> ProfileInputs:
    return replace(inputs, sources=(*inputs.sources, *find_sources(scan(destination))))
