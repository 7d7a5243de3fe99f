"""Commands that run one stage, without Prefect."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from afterrun.cli import output
from afterrun.cli.options import (
    DEFAULTS,
    Common,
    ExportType,
    Force,
    JobName,
    LoadWithDgl,
    ModeName,
    OutputFolder,
)
from afterrun.core.errors import AfterrunError
from afterrun.core.findings import counted
from afterrun.core.limits import MAX_RANKS

ProfileFolder = Annotated[
    Path,
    Parameter(
        name=["--profiling_path", "--profiling-path", "-d"],
        help="The folder in which to look for captures, at any depth.",
    ),
]


def ranks(folder: ProfileFolder, *, common: Common = DEFAULTS) -> int:
    """Show which capture stands for which rank, and why."""
    from afterrun.jobs.commands import survey

    captures, findings = survey(folder)
    if common.json:
        output.print_json(output.as_json(findings) | {"captures": [c._asdict() for c in captures]})
    else:
        root = f"{folder.resolve()}/"
        rows = [
            (c.rank, c.is_chosen, c.path.removeprefix(root), c.form, c.captured_at, c.reason)
            for c in captures
        ]
        output.show_table(("rank", "chosen", "capture", "form", "captured at", "why"), rows)
        print()
        output.show_findings(findings)
    return output.exit_status(findings, common)


def analyze(
    folder: ProfileFolder,
    *,
    out: OutputFolder = None,
    mode: ModeName = "all",
    rank_list: Annotated[
        str, Parameter(alias="--rank_list", help="Only these ranks, as in 0,1,8-15.")
    ] = "all",
    step_id: Annotated[
        int | None,
        Parameter(
            alias="--step_id",
            help="Only this step.",
            validator=validators.Number(gte=-1, lt=10**15),
        ),
    ] = None,
    export_type: ExportType = "",
    job: JobName = "",
    force: Force = False,
    common: Common = DEFAULTS,
) -> int:
    """Load profiles into the store, and say what slowed the job."""
    from afterrun.export.forms import checked_form
    from afterrun.jobs import commands
    from afterrun.profiles.inputs import Selection, checked_mode

    form = checked_form(export_type)
    selection = Selection(
        checked_mode(mode), _rank_list(rank_list), None if step_id == -1 else step_id
    )
    run = commands.analyze(folder, common.resources(force=force), job, selection)
    if out is None:
        store = f" --store {shlex.quote(str(common.store))}" if common.store else ""
        hint = f"For cluster_analysis_output/: afterrun export --run {run.run_id} -o OUT{store}"
        return output.show_run(run, common, hint)

    from afterrun.export.cluster import write_cluster_output

    written = write_cluster_output(common.store_file, run.run_id, out, form, common.workers)
    return output.show_run(run, common, f"Wrote {written}", output=written)


def convert(
    *,
    src_dir: Annotated[
        Path, Parameter(alias="--src_dir", help="Holds cluster_profiler/ and the rank table.")
    ],
    dst_dir: Annotated[Path, Parameter(alias="--dst_dir", help="Receives profiler/.")],
    rank_table: Annotated[Path | None, Parameter(help="If there is not just one.")] = None,
    dry_run: Annotated[bool, Parameter(help="Show the plan, and write nothing.")] = False,
    common: Common = DEFAULTS,
) -> int:
    """Convert a legacy MindSpore cluster profile, so that file names carry ranks."""
    from afterrun.jobs import commands

    plan = commands.plan_conversion(src_dir, rank_table)
    findings = plan.findings if dry_run else commands.convert(plan, dst_dir, common.resources())
    columns = ("source", "target", "host", "device", "rank")
    copies = [[getattr(copy, name) for name in columns] for copy in plan.copies if dry_run]
    if common.json:
        planned = {"copies": [dict(zip(columns, row, strict=True)) for row in copies]}
        output.print_json(output.as_json(findings) | (planned if dry_run else {}))
    else:
        if dry_run:
            output.show_table(columns, copies)
        output.show_findings(findings)
        lost = {finding.subject.get("path") for finding in findings if finding.severity == "error"}
        files = counted(sum(copy.source not in lost for copy in plan.copies), "file")
        print(f"{files} {'would go to' if dry_run else 'in'} {dst_dir / 'profiler'}")
    return output.exit_status(findings, common)


def verify(
    *,
    part_graph_dir: Annotated[Path, Parameter(help="The partitions, or their config file.")],
    orig_dataset_dir: Annotated[
        Path | None, Parameter(help="The chunked dataset. By default, dataset/ beside them.")
    ] = None,
    partitions_dir: Annotated[
        Path | None, Parameter(help="The assignment. By default, assignment/ beside them.")
    ] = None,
    load_with_dgl: LoadWithDgl = False,
    job: JobName = "",
    force: Force = False,
    common: Common = DEFAULTS,
) -> int:
    """Check DGL graph partitions against themselves, their dataset and their assignment."""
    from afterrun.jobs import commands

    resources = common.resources(force=force)
    run = commands.verify(
        part_graph_dir,
        resources,
        orig_dataset_dir,
        partitions_dir,
        job,
        load_with_dgl=load_with_dgl,
    )
    return output.show_run(run, common)


def check_env(
    *,
    env_file: Annotated[
        Path | None, Parameter(help="A saved environment. By default, the current one.")
    ] = None,
    rank_table: Annotated[
        Path | None, Parameter(help="By default, the one that RANK_TABLE_FILE names.")
    ] = None,
    job: JobName = "",
    common: Common = DEFAULTS,
) -> int:
    """Check launch variables and the rank table."""
    from afterrun.jobs import commands

    return output.show_run(
        commands.check_env(env_file, rank_table, common.resources(), job), common
    )


def _rank_list(text: str) -> tuple[int, ...]:
    if text.strip().lower() == "all":
        return ()
    ranks: set[int] = set()
    for item in text.strip(", ").split(","):
        span = re.fullmatch(r"\s*(\d{1,9})(?:-(\d{1,9}))?\s*", item)
        if not span or not int(span[1]) <= int(span[2] or span[1]) < MAX_RANKS:
            raise AfterrunError(f"--rank_list has {item!r}. Write ranks as in 0,1,8-15.")
        ranks.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return tuple(sorted(ranks))


COMMANDS = (ranks, analyze, convert, verify, check_env)
