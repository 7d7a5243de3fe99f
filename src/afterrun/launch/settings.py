"""An environment as the rules see it: which stacks it uses, and the values that are valid."""

import re
from dataclasses import dataclass
from functools import cached_property

from afterrun.launch.allowed import device_ids
from afterrun.launch.environment import WITHHELD, Environment
from afterrun.launch.rank_table import RankTable
from afterrun.launch.table_schema import whole_number
from afterrun.launch.variables import VARIABLES, Stack, Variable


@dataclass(frozen=True)
class Settings:
    environment: Environment
    table: RankTable | None

    @cached_property
    def stacks(self) -> set[Stack]:
        given = {**self.environment.computed, **self.environment.values}
        stacks = {
            variable.stack
            for variable in map(VARIABLES.__getitem__, given)
            if variable.sign and re.fullmatch(variable.sign, given[variable.name], re.S)
        }
        # Rec SDK runs on HCCL, and only Ascend's profiler records variables.
        if stacks or self.table or self.environment.kind == "recorded":
            stacks.add("HCCL")
        return stacks

    @property
    def uses_rec_sdk(self) -> bool:
        return "Rec SDK" in self.stacks

    @cached_property
    def variables(self) -> list[Variable]:
        """Those of the stacks in use, set or not."""
        return [variable for variable in VARIABLES.values() if variable.stack in self.stacks]

    @cached_property
    def valid(self) -> dict[str, str]:
        """Each allowed value in its plain spelling. Rules pass over refused values."""
        values = self.environment.values
        parsed = {
            variable.name: variable.allowed.parse(values[variable.name])
            for variable in self.variables
            if values.get(variable.name, WITHHELD) != WITHHELD
        }
        return {name: value for name, value in parsed.items() if value is not None}

    def number(self, name: str) -> int | None:
        return whole_number(self.valid.get(name))

    def is_set(self, name: str) -> bool:
        return bool(self.environment.values.get(name)) or name in self.environment.computed

    @property
    def lacks_table_file(self) -> bool:
        return self.environment.lacks("RANK_TABLE_FILE") or self.valid.get("RANK_TABLE_FILE") == ""

    @property
    def visible_devices(self) -> list[int]:
        """Empty if not known. Container runtimes set the variable for jobs of any stack."""
        return device_ids(self.environment.values.get("ASCEND_VISIBLE_DEVICES", ""))

    @property
    def rank_variable(self) -> str:
        """Rec SDK overwrites RANK_ID with MPI's rank."""
        return "OMPI_COMM_WORLD_RANK" if self.uses_rec_sdk else "RANK_ID"

    def stated(self, name: str) -> str:
        """`HD_CHANNEL_SIZE is '1'`, for a message."""
        value = self.environment.values.get(name)
        if value is None:
            return f"{name} is {'not set' if self.environment.lacks(name) else 'set'}"
        if value == WITHHELD:
            return f"{name} runs on into other text, which is not shown"
        return f"{name} is {value[:200]!r}" if value else f"{name} is set but empty"
