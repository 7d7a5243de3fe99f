"""The kinds of capture. A new one is a module with a `FORMAT`, listed here."""

from afterrun.core.tree import Tree
from afterrun.profiles import (
    ascend_framework,
    ascend_msmonitor,
    ascend_msprof,
    mindspore_flat,
    torch_traces,
)
from afterrun.profiles.model import Format, Source

FORMATS = (
    ascend_framework.FORMAT,
    ascend_msprof.FORMAT,
    ascend_msmonitor.FORMAT,
    mindspore_flat.FORMAT,
    torch_traces.FORMAT,
)


def format_of(source: Source) -> Format:
    return next(known for known in FORMATS if source.format in known.names)


def find_sources(tree: Tree) -> list[Source]:
    found = [source for known in FORMATS for source in known.find(tree)]
    return [source for source in found if not format_of(source).is_fallback] or found
