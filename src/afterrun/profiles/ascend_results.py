"""Reading an Ascend capture's results from whichever of its files hold them."""

from dataclasses import dataclass
from pathlib import Path

from afterrun.profiles import ascend_analysis_db, ascend_json, ascend_task_db, databases
from afterrun.profiles.ascend_steps import steps_in_csv, steps_in_table
from afterrun.profiles.model import RankFacts, StepTime
from afterrun.profiles.shard import RankWriter


@dataclass(frozen=True)
class Results:
    """The files to read. A database stands in for the text files beside it."""

    analysis_db: Path | None = None
    task_db: Path | None = None
    ops_json: Path | None = None
    matrix_json: Path | None = None
    steps_csv: Path | None = None
    is_flat: bool = False  # whether the JSON files are msprof's


def read_results(files: Results, writer: RankWriter) -> RankFacts:
    has_steps = False
    if files.analysis_db:
        with writer.part(files.analysis_db):
            tables = databases.attach(writer.shard, files.analysis_db)
            if has_steps := "StepTraceTime" in tables:
                writer.add(StepTime, steps_in_table(writer.shard))
            if writer.wants_ops and "CommAnalyzerTime" in tables:
                ascend_analysis_db.read_ops(writer, tables)
            if writer.wants_links and "CommAnalyzerMatrix" in tables:
                ascend_analysis_db.read_links(writer)
    else:
        if writer.wants_ops and files.ops_json:
            with writer.part(files.ops_json):
                ascend_json.read_ops(files.ops_json, writer, is_flat=files.is_flat)
        if writer.wants_links and files.matrix_json:
            with writer.part(files.matrix_json):
                ascend_json.read_links(files.matrix_json, writer, is_flat=files.is_flat)
    if files.steps_csv and not has_steps:
        has_steps = True
        with writer.part(files.steps_csv):
            writer.add(StepTime, steps_in_csv(files.steps_csv))
    facts = RankFacts()
    if files.task_db:
        with writer.part(files.task_db):
            tables = databases.attach(writer.shard, files.task_db)
            facts = ascend_task_db.host_and_groups(writer.shard, tables)
            is_alone = not (files.analysis_db or files.ops_json)
            if is_alone and writer.wants_ops and {"COMMUNICATION_OP", "STRING_IDS"} <= tables:
                ascend_task_db.read_ops(writer, tables)
            if not has_steps:
                # Analysed operators carry no step, and step times must go with them.
                rows = ascend_task_db.step_times(writer.shard, tables, by_step=is_alone)
                writer.add(StepTime, rows)
    return facts
