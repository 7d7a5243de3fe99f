"""What the captures that were read hold, and which of them hold less than the others."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set

from afterrun.core.findings import Finding, counted, named, spans
from afterrun.core.results import Check
from afterrun.profiles import codes
from afterrun.profiles.batch import Contents
from afterrun.profiles.model import RankFacts

_CONTENTS = {"step_time": "step times", "op_series": "operators", "link": "link matrices"}


def incomplete(contents: Contents, facts: Mapping[int, RankFacts]) -> Iterator[Finding]:
    """Ranks that silently lack what others have. A damaged file has its own finding."""
    sound = [
        rank for rank in contents if not any(f.severity == "error" for f in facts[rank].findings)
    ]
    if empty := [rank for rank in sound if not contents[rank]]:
        yield codes.INCOMPLETE_CAPTURE(
            f"No results in the capture of {named('rank', empty)}.", ranks=empty
        )
    steps = frozenset[int]().union(*(facts[rank].steps for rank in sound))
    if short := [rank for rank in sound if frozenset() < facts[rank].steps < steps]:
        absent = spans(step for rank in short for step in steps - facts[rank].steps)
        message = f"The capture of {named('rank', short)} lacks steps that others have: {absent}."
        yield codes.INCOMPLETE_CAPTURE(message, ranks=short)
    having = [rank for rank in sound if contents[rank]]
    for table, what in _CONTENTS.items():
        lacking = [rank for rank in having if table not in contents[rank]]
        if lacking and any(table in tables for tables in contents.values()):
            message = f"No {what} in the capture of {named('rank', lacking)}, unlike the others."
            yield codes.INCOMPLETE_CAPTURE(message, ranks=lacking)
        held = {rank: contents[rank][table] for rank in having if table in contents[rank]}
        yield from _gaps(what, held, facts)
    with_ops = [rank for rank in having if "op_series" in contents[rank]]
    lacking = [rank for rank in with_ops if "op_traffic" not in contents[rank]]
    if 0 < 2 * len(lacking) < len(with_ops):
        message = (
            f"No operator has a size in the capture of {named('rank', lacking)}, unlike in most."
        )
        yield codes.INCOMPLETE_CAPTURE(message, ranks=lacking)


def _gaps(
    what: str, steps: Mapping[int, Set[int | None]], facts: Mapping[int, RankFacts]
) -> Iterator[Finding]:
    """`steps` has, for each rank that has any `what`, the steps in which it does."""
    counts = Counter(step for own in steps.values() for step in own)
    usual = {step for step, count in counts.items() if 2 * count >= len(steps)}
    gaps = {rank: (facts[rank].steps & usual) - own for rank, own in steps.items()}
    if short := [rank for rank in gaps if gaps[rank]]:
        absent = named("step", sorted(set().union(*gaps.values())))
        message = f"No {what} for {absent} in the capture of {named('rank', short)}, unlike others."
        yield codes.INCOMPLETE_CAPTURE(message, ranks=short)


def content_checks(contents: Contents, least: int, size: int | None) -> Iterator[Check]:
    for table, what in _CONTENTS.items():
        count = sum(table in tables for tables in contents.values())
        extent = f"{count:,} of {'' if size else 'at least '}{counted(least, 'rank')}"
        yield Check(what, count > 0, extent if count else "none were recorded or asked for")
