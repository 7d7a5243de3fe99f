"""A Prefect server in a child process that ends with its parent, however the parent ends."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping


def start(
    listener: socket.socket, environment: Mapping[str, str], temporary_folder: str = ""
) -> "subprocess.Popen[bytes]":
    """Serve on `listener`, where requests queue until the server is up. `communicate` ends it."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(listener.fileno()), temporary_folder],
        cwd=environment["PREFECT_HOME"],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
        start_new_session=True,  # Ctrl-C is for the parent; the server must see its runs out
    )


async def _serve(listener: socket.socket, is_temporary: bool) -> None:
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    if is_temporary:  # declaring the tables takes a fraction of the time of migrating to them
        database = provide_database_interface()
        async with (await database.engine()).begin() as connection:
            for table in database.Base.metadata.tables.values():
                await connection.execute(CreateTable(table))
                for index in table.indexes:
                    if index.unique:  # the others only speed up a database with a past
                        await connection.execute(CreateIndex(index))
    app = create_app(ephemeral=is_temporary, webserver_only=is_temporary, final=True)
    await uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on")).serve([listener])


def _end_with_parent(temporary_folder: str) -> None:
    os.read(sys.stdin.fileno(), 1)  # returns once the parent closes its end, or dies
    if temporary_folder:
        shutil.rmtree(temporary_folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    descriptor, folder = sys.argv[1:]
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()
    asyncio.run(_serve(socket.socket(fileno=int(descriptor)), bool(folder)))
