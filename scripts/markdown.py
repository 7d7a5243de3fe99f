"""Tables, and the generated parts of pages."""

import re
from collections.abc import Iterable, Sequence


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    cells = ([str(cell).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def with_generated(page: str, name: str, content: str) -> str:
    """`page`, with `content` between the marks of the part called `name`."""
    marks = rf"(<!-- generated: {name} -->\n).*?(<!-- end generated -->)"
    return re.sub(marks, lambda match: f"{match[1]}{content}\n{match[2]}", page, flags=re.S)
