# Needs JOBS_ROOT, PREFECT_PASSWORD and POSTGRES_PASSWORD: docs/deploying.md says how to make them.
name: afterrun

x-afterrun: &afterrun
  image: afterrun:local
  build: {context: .., dockerfile: docker/Dockerfile}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-client: &client
  PREFECT_API_URL: http://server:4200/api
  PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set a password for the UI}

x-volumes: &volumes
  - ${JOBS_ROOT:?set the folder that holds the jobs}:/jobs:ro
  - results:/data

x-healthy: &healthy {interval: 10s, timeout: 5s, retries: 6, start_period: 90s}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a password of letters and digits}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *healthy
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, prefect]

  server:
    <<: *afterrun
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200,http://localhost:4200
      PREFECT_SERVER_UI_API_URL: /api
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *healthy
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]

  register:
    <<: *afterrun
    restart: "no"
    command:
      - sh
      - -ec
      - |
        prefect work-pool create afterrun --type process --overwrite
        prefect --no-prompt deploy --prefect-file /opt/afterrun/deployments/prefect.yaml --all
    environment: *client
    depends_on:
      server: {condition: service_healthy}

  worker:
    <<: *afterrun
    command: prefect worker start --pool afterrun --with-healthcheck
    environment:
      <<: *client
      PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
    volumes: *volumes
    depends_on:
      register: {condition: service_completed_successfully}
    healthcheck:
      <<: *healthy
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8080/health').raise_for_status()"]

  # With `--profile dask`, set a run's Dask scheduler to tcp://dask-scheduler:8786. No port of it
  # is published: it has no password.
  dask-scheduler:
    <<: *afterrun
    profiles: [dask]
    command: dask scheduler --no-dashboard
    healthcheck:
      <<: *healthy
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8786))"]

  dask-worker:
    <<: *afterrun
    profiles: [dask]
    command: dask worker tcp://dask-scheduler:8786 --nworkers ${DASK_WORKERS:-2} --nthreads 1 --no-dashboard
    volumes: *volumes
    depends_on:
      dask-scheduler: {condition: service_healthy}

volumes:
  postgres:
  results:
