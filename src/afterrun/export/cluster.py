"""`cluster_analysis_output/`, as msprof-analyze writes it, made from the store."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from sqlalchemy import select

from afterrun.core.errors import AfterrunError
from afterrun.core.pool import Lost, Pool, open_pool
from afterrun.core.scratch import scratch_folder
from afterrun.export import cluster_db, cluster_text
from afterrun.export.cluster_ops import Piece, write_piece
from afterrun.export.forms import ExportForm
from afterrun.export.groups import GroupUse, group_uses, step_rows
from afterrun.profiles.ascend_records import TRANSPORTS
from afterrun.store import database, runs
from afterrun.store.tables.profiles import profiling

log = logging.getLogger(__name__)

T = TypeVar("T")

FOLDER = "cluster_analysis_output"

_TEXT_FILES = (cluster_text.GROUPS, cluster_text.OPS, cluster_text.MATRIX, cluster_text.STEPS)
_INSIGHT_CACHE = "cluster.db"  # MindStudio Insight would go on showing the earlier output from it
_PIECES_PER_WORKER = 16


def write_cluster_output(
    store: Path, run_id: int, parent: Path, form: ExportForm = "input", workers: int = 0
) -> Path:
    """Write the folder into `parent`, and return its path."""
    target = parent.absolute() / FOLDER
    with database.reading(store) as connection:
        runs.require_whole(connection, run_id)
        result_id = runs.result_of(connection, run_id, "profiles")
        about = connection.execute(
            select(profiling).where(profiling.c.result_id == result_id)
        ).first()
        if result_id is None or about is None:
            raise AfterrunError(f"Run {run_id} has no profiles. Choose another with --run.")
        uses = group_uses(connection, result_id)
        steps = step_rows(connection, result_id, uses)
    with (
        scratch_folder(target if target.is_dir() else target.parent) as draft,
        open_pool(workers) as pool,
    ):
        if (about.form if form == "input" else form) == "db":
            planned = cluster_db.plan_parts(store, result_id, draft)
            parts = _finished(pool.stream(cluster_db.write_part, planned, "Writing tables"))
            cluster_db.join_parts(draft / cluster_db.DATABASE, parts, uses, steps)
        else:
            transports = tuple(about.transports.split(",")) if about.transports else TRANSPORTS
            _write_text(draft, Piece(store, result_id, transports, ()), uses, pool)
            if steps:
                is_msprof = about.format == "msprof"
                cluster_text.write_steps(
                    draft / cluster_text.STEPS, steps, always_prepares=is_msprof
                )
        with database.reading(store) as connection:
            runs.require_whole(connection, run_id)  # still: it could have been pruned meanwhile
        _publish(draft, target)
    return target


def _write_text(draft: Path, common: Piece, uses: list[GroupUse], pool: Pool) -> None:
    with database.reading(common.store) as connection:
        sections = cluster_text.plan_sections(connection, common.result_id, uses, draft)
    size = max(len(sections) // (pool.workers * _PIECES_PER_WORKER), 1)
    starts = range(0, len(sections), size)
    pieces = [replace(common, sections=tuple(sections[at : at + size])) for at in starts]
    written = _finished(pool.stream(write_piece, pieces, "Writing operators"))
    cluster_text.write_groups(draft / cluster_text.GROUPS, uses)
    with database.reading(common.store) as connection:
        cluster_text.write_matrix(draft / cluster_text.MATRIX, connection, common.result_id, uses)
    if sections:
        cluster_text.join_sections(draft / cluster_text.OPS, chain.from_iterable(written))


def _finished(outcomes: Iterable[T | Lost]) -> Iterator[T]:
    for outcome in outcomes:
        if isinstance(outcome, Lost):
            raise AfterrunError(f"The export failed: {outcome.cause}. Try fewer --workers.")
        yield outcome


def _publish(draft: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    ours = _written_by_us(target)
    for name in (*_TEXT_FILES, cluster_db.DATABASE):
        if (draft / name).exists():
            (draft / name).replace(target / name)
        elif name in ours:
            (target / name).unlink(missing_ok=True)
        elif (target / name).exists():
            log.warning("%s is another program's, and is not part of this output.", target / name)
    (target / _INSIGHT_CACHE).unlink(missing_ok=True)


def _written_by_us(target: Path) -> tuple[str, ...]:
    def start_of(name: str) -> bytes:
        if not (target / name).is_file():
            return b""
        with (target / name).open("rb") as file:
            return file.read(72)

    # msprof-analyze puts a space after each colon. SQLite keeps an application's id at byte 68.
    has_our_text = start_of(cluster_text.GROUPS).startswith(b'{"collective":[')
    has_our_db = start_of(cluster_db.DATABASE)[68:] == cluster_db.APPLICATION_ID
    return (*(_TEXT_FILES if has_our_text else ()), *((cluster_db.DATABASE,) if has_our_db else ()))
