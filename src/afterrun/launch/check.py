"""Applying the declared variables and rules, so that all problems show at once."""

from collections.abc import Iterator, Sequence

from afterrun.core.codes import NOT_CHECKED
from afterrun.core.findings import Finding, some
from afterrun.launch import network_rules, table_rules, variable_rules
from afterrun.launch.codes import DOUBTFUL_VARIABLE, INVALID_VARIABLE
from afterrun.launch.environment import WITHHELD, Environment, differing
from afterrun.launch.rank_table import RankTable
from afterrun.launch.settings import Settings
from afterrun.launch.variables import CONSEQUENCES, VARIABLES

TABLE_RULES = [*table_rules.RULES, *network_rules.RULES]

_SAVE_ADVICE = "Save the environment as the job sees it, with: env -0 > launch.env"


def check_table(table: RankTable) -> Iterator[Finding]:
    """One finding for each rule that the table breaks."""
    for rule in TABLE_RULES:
        if cases := list(rule.breaches(table)):
            message = rule.message(f"In {table.path}, {some(cases, 3)}")
            yield rule.code(message, path=str(table.path), rule=rule.name)


def check_settings(settings: Settings) -> Iterator[Finding]:
    yield from _refused_values(settings)
    yield from _near_misses(settings)
    for rule in variable_rules.RULES:
        for name, evidence in rule.breaches(settings):
            message = rule.message(f"In {settings.environment.source}, {evidence}")
            yield rule.code(message, variable=name, rule=rule.name)
    yield from _not_checked(settings)


def check_agreement(environments: Sequence[Environment]) -> Iterator[Finding]:
    for name, witnesses in differing(environments).items():
        cases = [f"{Settings(each, None).stated(name)} in {each.source}" for each in witnesses]
        message = f"{', but '.join(cases)}. All processes of a job should have the same value."
        yield DOUBTFUL_VARIABLE(message, variable=name)


def _refused_values(settings: Settings) -> Iterator[Finding]:
    environment = settings.environment
    for variable in settings.variables:
        name, value = variable.name, environment.values.get(variable.name)
        if value is None or name in settings.valid:
            continue
        if value == WITHHELD:
            advice = "Look for an unclosed quote or a lost line end."
        elif meant := variable.allowed.suggest(value):
            advice = f"Did you mean {name}={meant}?"
        elif variable.default is not None:
            advice = f"Correct it, or unset it to get the default of {variable.default}."
        else:
            advice = INVALID_VARIABLE.advice
        message = (
            f"In {environment.source}, {settings.stated(name)}. "
            f"It must be {variable.allowed.text}. {CONSEQUENCES[variable.stack]}"
        )
        yield INVALID_VARIABLE(message, advice=advice, variable=name)


def _near_misses(settings: Settings) -> Iterator[Finding]:
    for name, meant in settings.environment.misspelt.items():
        variable = VARIABLES[meant]
        # A name that is peculiar to a stack shows, even misspelt, that the stack is wanted.
        if variable.stack in settings.stacks or variable.sign in (".*", ".+"):
            message = (
                f"In {settings.environment.source}, {name} is set, which {variable.stack} does "
                f"not read. Did you mean {meant}?"
            )
            advice = "Correct the name; letter case matters."
            yield DOUBTFUL_VARIABLE(message, advice=advice, variable=name, suggestion=meant)


def _not_checked(settings: Settings) -> Iterator[Finding]:
    environment = settings.environment
    if environment.is_blank and environment.kind != "current":
        message = f"{environment.source} holds no variable, so none was checked."
        yield NOT_CHECKED(message, advice=_SAVE_ADVICE, path=environment.source)
    computed = [v.name for v in settings.variables if v.name in environment.computed]
    for names, cause in (
        (computed, "only a shell could work out the value"),
        (environment.unclear, "the line is not NAME=value, or lies within another's quotes"),
    ):
        for name in names:
            message = f"{name} in {environment.source} was not checked: {cause}."
            yield NOT_CHECKED(message, advice=_SAVE_ADVICE, variable=name)
