# One image for the Prefect server, its worker and Dask. Build from the repository's top folder.
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY src ./src
COPY flows ./flows
COPY tasks ./tasks
# The versions are pinned in constraints.txt.
# hadolint ignore=DL3013
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[dask]"

FROM python:3.11-slim-bookworm
RUN useradd --create-home --uid 10001 afterrun \
    && install -d -o afterrun -g afterrun -m 700 /data
COPY --from=build /opt/venv /opt/venv
COPY deployments /opt/afterrun/deployments
ENV PATH=/opt/venv/bin:$PATH \
    AFTERRUN_HOME=/data \
    DO_NOT_TRACK=1 \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/home/afterrun/ui \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false
USER 10001
WORKDIR /home/afterrun
CMD ["afterrun", "--help"]
