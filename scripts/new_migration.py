"""Write the migration from the newest revision to the tables as they are now declared.

python -m scripts.new_migration "add the thing"
"""

import re
import subprocess
import sys

from alembic.autogenerate import produce_migrations, render_python_code
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from afterrun.store import schema
from afterrun.store.tables.base import metadata

TEMPLATE = '''"""{title}."""

import sqlalchemy as sa
from alembic import op

revision = "{revision:04d}"
down_revision = {previous}


def upgrade() -> None:
    {operations}
'''


def main(title: str) -> None:
    versions = schema.MIGRATIONS / "versions"
    count = len(list(versions.glob("r[0-9]*.py")))
    with create_engine("sqlite://").begin() as connection:
        schema.migrate(connection)
        changes = produce_migrations(MigrationContext.configure(connection), metadata)
    code = render_python_code(changes.upgrade_ops, render_as_batch=True)
    # SQLite keeps no comments, and the declared tables are where they are read.
    code = re.sub(r""", comment=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")| *# ###.*###""", "", code)
    path = versions / f"r{count + 1:04d}_{'_'.join(re.findall('[a-z]+', title.lower()))}.py"
    previous = f'"{count:04d}"' if count else "None"
    fields = {"title": title.capitalize(), "revision": count + 1, "previous": previous}
    path.write_text(TEMPLATE.format(**fields, operations=code.strip()))
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)
    print(f"Wrote {path}. Read it, then set REVISION in store/schema.py to {count + 1:04d}.")


if __name__ == "__main__":
    main(sys.argv[1])
