"""The words in which tables and views are declared. Every column says what it means."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    Column,
    Float,
    ForeignKey,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    Select,
    Table,
)
from sqlalchemy.types import TypeEngine

metadata = MetaData()


@dataclass(frozen=True)
class View:
    """A documented view: the part of the store that users may rely on."""

    name: str
    one_row_per: str
    query: Select[Any]


def column(
    name: str, kind: type[TypeEngine[Any]], meaning: str, *, optional: bool = False
) -> Column[Any]:
    return Column(name, kind, nullable=optional, comment=meaning)


def measured(name: str, meaning: str) -> Column[Any]:
    """A quantity, which is NULL where it was not recorded."""
    return column(name, Float, meaning, optional=True)


def derived(expression: Any, name: str, meaning: str | None) -> Any:
    """A column that only a view has."""
    label = expression.label(name)
    label.comment = meaning
    return label


def result_table(name: str, *columns: Column[Any], key: tuple[str, ...] = ()) -> Table:
    """A table of rows that belong to one stage result.

    Rows are kept in key order, so a result is one contiguous range and needs no further index.
    Without a `key`, they are numbered in the order in which the stage gave them.
    """
    numbering = () if key else (column("position", Integer, "Order within the result"),)
    return Table(
        name,
        metadata,
        Column("result_id", Integer, ForeignKey("result.result_id"), nullable=False),
        *numbering,
        *columns,
        PrimaryKeyConstraint("result_id", *(key or ("position",))),
        sqlite_with_rowid=False,
    )
