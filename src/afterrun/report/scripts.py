"""The scripts that a report carries, and the policy that lets only them run."""

import gzip
import hashlib
from base64 import b64encode
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from afterrun.report.rendering import TEMPLATES


class Scripts(NamedTuple):
    packed_plotly: str  # gzip, then base64: half the size, and every run writes one
    loader: str
    sources: str  # for `script-src`


@cache
def scripts() -> Scripts:
    # Found by the package's records, since importing it is slow.
    found = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    bundle = Path(str(found)).read_bytes()
    loader = (TEMPLATES / "charts.js").read_text(encoding="utf-8")
    digests = (b64encode(hashlib.sha256(code).digest()) for code in (bundle, loader.encode()))
    return Scripts(
        b64encode(gzip.compress(bundle, compresslevel=4, mtime=0)).decode(),
        loader,
        " ".join(f"'sha256-{digest.decode()}'" for digest in digests),
    )
