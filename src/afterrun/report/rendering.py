"""Filling in a template, and the forms in which pages show values."""

from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from afterrun import __version__
from afterrun.core.findings import counted, some, summary_of
from afterrun.core.scratch import published
from afterrun.diagnosis.summary import number

TEMPLATES = Path(__file__).with_name("templates")


def write_page(template: str, path: Path, **values: Any) -> None:
    page = _environment().get_template(template).render(values)
    with published(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")  # as in file names


def moment(iso: str) -> str:
    """`2026-01-31 06:00 UTC`. A time that came without its zone is shown without one."""
    at = datetime.fromisoformat(iso)
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if at.tzinfo else f"{at:%Y-%m-%d %H:%M}"


def _quantity(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if abs(value) < 0.001:
        return "<0.001" if value > 0 else "0"
    return number(value if abs(value) >= 0.1 else round(value, 3))


def _range(ends: tuple[float, float]) -> str:
    return "\N{EN DASH}".join(dict.fromkeys(map(number, ends)))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = __version__
    environment.filters |= {
        "counted": counted,
        "moment": moment,
        "quantity": _quantity,
        "range": _range,
        "some": some,
        "summary": summary_of,
    }
    # The standard encoder writes `Infinity`, which no browser takes for JSON.
    environment.policies["json.dumps_function"] = lambda value: msgspec.json.encode(value).decode()
    environment.policies["json.dumps_kwargs"] = {}
    return environment
