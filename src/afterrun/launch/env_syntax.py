"""The assignments in a saved environment: `env` output, NUL-separated, dotenv, or `export -p`.

A dotenv parser will not do. `env` leaves quotes unbalanced, and a dotenv parser then loses the
following lines in silence; it also takes `export A=1 TOKEN=x` for one value, which we would show.
"""

import re
import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple

from afterrun.launch.variables import VARIABLES

_STATEMENT = re.compile(
    r"""
      ^BASH_FUNC_.*(?:\n[ \t].*)*+                      # an exported function, with its body
    | ^[ \t]*+(?P<keyword>(?:export|set|declare[ \t]+-\w+)[ \t]++)?
      (?P<name>[\w.-]++)[ \t]*+=
      (?: [ \t]*+(?P<quoted>"(?:[^"\\]++|\\[\s\S])*+"|'[^']*+')[ \t;,]*+(?:\#.*)?$
        | (?P<bare>.*) )
    | ^(?P<other>.+)
    """,
    re.M | re.X,
)
_KNOWN_NAME = re.compile(rf"(?<![\w${{])({'|'.join(VARIABLES)})\b")
_KNOWN_ASSIGNMENT = re.compile(rf"^[ \t]*+(?:export[ \t]++)?({'|'.join(VARIABLES)})=", re.M)
_WITHOUT_VALUE = re.compile(r"\s*+(#.*|(export|declare\s++-\w++)[\w\s]*+)")
_COMMENT = re.compile(r"\s#.*")
_EXPANSION = re.compile(r"(?<!\\)(\$[\w{(]|`)")
_MAX_SPLIT_CHARS = 1 << 14  # shlex takes quadratic time


class Statement(NamedTuple):
    """What one line does to one variable. `unclear` is a known name in text that we cannot read."""

    effect: Literal["set", "computed", "unset", "unclear"]
    name: str
    value: str = ""


def statements(text: str) -> Iterator[Statement]:
    # NULs at the end of a file of lines are padding that a crash left.
    if "\0" in (text.rstrip("\0") if "\n" in text else text):
        for entry in text.split("\0"):
            name, equals, value = entry.partition("=")
            if equals and name.isidentifier():
                yield Statement("set", name, value)
            yield from _swallowed(entry)
        return
    for match in _STATEMENT.finditer("\n".join(text.rstrip("\0").splitlines())):
        if quoted := match["quoted"]:
            yield _assignment(match["name"], quoted[1:-1], is_literal=quoted[0] == "'")
            yield from _swallowed(quoted)
        elif match["keyword"] and "=" in _COMMENT.sub("", match["bare"]):
            yield from _several(match[0])
        elif match["name"]:
            value = _COMMENT.sub("", match["bare"]).strip().rstrip(";, \t")
            yield _assignment(match["name"], value)
        elif (line := match["other"]) and not _WITHOUT_VALUE.fullmatch(line):
            yield from _mentions(line, "unset" if line.split()[:1] == ["unset"] else "unclear")


def _assignment(name: str, value: str, *, is_literal: bool = False) -> Statement:
    # Nothing is expanded: that would move other variables' values into those that we show.
    is_computed = not is_literal and _EXPANSION.search(value)
    return Statement("computed" if is_computed else "set", name, value)


def _several(line: str) -> Iterator[Statement]:
    """`export A=1 B=2`, and `export A=1; export B=2`."""
    words = shlex.shlex(line, posix=True, punctuation_chars=";&")
    words.whitespace_split = True
    try:
        if len(line) > _MAX_SPLIT_CHARS:
            raise ValueError("too long to split")
        pairs = [word.split("=", 1) for word in words if "=" in word]
    except ValueError:
        yield from _mentions(line, "unclear")
    else:
        yield from (_assignment(name, value) for name, value in pairs)


def _mentions(line: str, effect: Literal["unset", "unclear"]) -> Iterator[Statement]:
    return (Statement(effect, name) for name in _KNOWN_NAME.findall(line))


def _swallowed(value: str) -> Iterator[Statement]:
    """Assignments within a value of several lines: parts of a secret, or lost to a stray quote."""
    later_lines = value.partition("\n")[2]
    return (Statement("unclear", name) for name in _KNOWN_ASSIGNMENT.findall(later_lines))
