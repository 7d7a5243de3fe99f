"""How a job was launched: the variables in force, and where its rank table put each rank."""

from sqlalchemy import Boolean, Integer, Text

from afterrun.store.tables.base import View, column, result_table
from afterrun.store.tables.runs import by_run

launch_variable = result_table(
    "launch_variable",
    column("name", Text, "A known variable of a stack that the job uses"),
    column(
        "value",
        Text,
        "The value in force; several if hosts set different ones; null if it is unsafe to keep",
        optional=True,
    ),
    column("default_value", Text, "The value if the variable is unset", optional=True),
    column("is_default", Boolean, "Whether the value in force is the default"),
    column("source", Text, "Where the value was read, or `default` if the variable was unset"),
    key=("name",),
)

rank_placement = result_table(
    "rank_placement",
    column("rank", Integer, "Global rank"),
    column("host", Text, "The rank table's `server_id`", optional=True),
    column("device", Integer, "Physical id of the device on its host", optional=True),
    key=("rank",),
)


def views() -> list[View]:
    return [
        View("launch_variables", "known launch variable", by_run(launch_variable)),
        View("rank_placements", "rank in the rank table", by_run(rank_placement)),
    ]
