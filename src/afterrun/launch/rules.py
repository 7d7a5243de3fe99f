"""How a rule is declared. Findings and the tables in the docs are both made of the declaration."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from afterrun.core.findings import Code

Checked = TypeVar("Checked")
Breach = TypeVar("Breach")


@dataclass(frozen=True)
class Rule(Generic[Checked, Breach]):
    name: str
    code: Code
    requirement: str
    consequence: str
    breaches: Callable[[Checked], Iterable[Breach]]

    def message(self, evidence: str) -> str:
        return f"{evidence}. {self.requirement} {self.consequence}"


class Rules(list[Rule[Checked, Breach]]):
    """Rules in the order of their declaration. Each takes its name from its function."""

    def add(
        self, code: Code, requirement: str, consequence: str
    ) -> Callable[[Callable[[Checked], Iterable[Breach]]], None]:
        def declare(breaches: Callable[[Checked], Iterable[Breach]]) -> None:
            name = breaches.__name__.replace("_", "-")
            self.append(Rule(name, code, requirement, consequence, breaches))

        return declare
