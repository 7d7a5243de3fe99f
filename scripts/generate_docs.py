"""Make the generated parts of docs/ from the code. A test fails while one is out of date."""

import importlib
from pathlib import Path

import msgspec.inspect

import afterrun
from afterrun.cli.app import COMMANDS, app
from afterrun.core.findings import SEVERITIES, Code
from afterrun.diagnosis.thresholds import Thresholds
from afterrun.jobs.config import Inputs
from afterrun.store import schema
from scripts.docs_launch import launch_rules
from scripts.markdown import table, with_generated

DOCS = Path(__file__).parent.parent / "docs"

_SUBJECTS = {
    "core": "Any stage",
    "profiles": "Captures",
    "diagnosis": "Diagnosis",
    "partitions": "Partitions",
    "launch": "Launch",
    "legacy": "Legacy conversion",
}
_TYPES = {int: "integer", bool: "0 or 1", str: "text"}


def findings() -> str:
    packages = {path.parent.name for path in Path(afterrun.__file__).parent.glob("*/codes.py")}
    sections = []
    for package in sorted(packages, key=list(_SUBJECTS).index):
        module = importlib.import_module(f"afterrun.{package}.codes")
        codes = [code for code in vars(module).values() if isinstance(code, Code)]
        codes.sort(key=lambda code: -SEVERITIES.index(code.severity))
        rows = [(f"`{code.name}`", code.severity, code.meaning, code.advice) for code in codes]
        columns = ("Code", "Severity", "Meaning", "What to do")
        sections.append(f"## {_SUBJECTS[package]}\n\n{table(columns, rows)}")
    return "\n\n".join(sections)


def views() -> str:
    sections = []
    for view in schema.views():
        rows = [
            (f"`{column.name}`", _TYPES.get(column.type.python_type, "real"), column.comment)
            for column in view.query.selected_columns
        ]
        columns = table(("Column", "Type", "Meaning"), rows)
        sections.append(f"### `{view.name}`\n\nOne row per {view.one_row_per}.\n\n{columns}")
    return "\n\n".join(sections)


def config_keys() -> str:
    rows = [
        (f"`{section}.{key.name}`", key.default, key.type.extra_json_schema["description"])
        for section, keys in (("inputs", Inputs), ("thresholds", Thresholds))
        for key in msgspec.inspect.type_info(keys).fields
    ]
    return table(("Key", "Default", "Meaning"), rows)


def commands() -> str:
    sections, common = [], {}
    for name in (
        command.__name__.replace("_", "-") for group in COMMANDS.values() for command in group
    ):
        own = []
        arguments = app[name].assemble_argument_collection(default_parameter=app.default_parameter)
        for argument in arguments.filter_by(show=True):
            names = argument.names
            if argument.field_info.is_positional_only:
                names = (argument.field_info.name.upper(),)
            default = argument.field_info.default
            shown = "required" if argument.required else f"`{default}`" if default else ""
            row = (", ".join(f"`{it}`" for it in names), shown, argument.parameter.help or "")
            if argument.keys:
                common[names] = row
            else:
                own.append(row)
        options = f"\n\n{table(('Argument', 'Default', 'Meaning'), own)}" if own else ""
        sections.append(f"## `afterrun {name}`\n\n{app[name].default_command.__doc__}{options}")
    shared = table(("Option", "Default", "Meaning"), common.values())
    return "\n\n".join([f"## Options of every command\n\n{shared}", *sections])


PARTS = {
    "commands.md": {"commands": commands},
    "findings.md": {"findings": findings},
    "inputs.md": {"config-keys": config_keys},
    "launch.md": {"launch-rules": launch_rules},
    "store.md": {"views": views},
}


def generated(name: str) -> str:
    page = (DOCS / name).read_text()
    for part, make in PARTS[name].items():
        page = with_generated(page, part, make())
    return page


if __name__ == "__main__":
    for page_name in PARTS:
        (DOCS / page_name).write_text(generated(page_name))
