"""The two forms of `cluster_analysis_output/`."""

from typing import Literal, cast

from afterrun.core.errors import AfterrunError

ExportForm = Literal["input", "text", "db"]  # `input`: the form that the captures had


def checked_form(text: str) -> ExportForm:
    if (form := text.lower() or "input") in ("input", "text", "db"):
        return cast(ExportForm, form)
    advice = "For a notebook, use `afterrun.api.view` or `afterrun export --format parquet`."
    raise AfterrunError(f"There is no export type {text!r}, only text and db. {advice}")
