FROM python:3.11.14-slim-bookworm AS build
# As a variable, the constraints also pin what builds the wheel.
ENV PIP_CONSTRAINT=/src/constraints.txt PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY controlplane controlplane
COPY dataplane_client dataplane_client
# pip compiles the bytecode now, which a read-only root could not keep.
RUN python -m venv /opt/fleetgate \
    && /opt/fleetgate/bin/pip install . \
    && /opt/fleetgate/bin/pip uninstall --yes pip setuptools

FROM python:3.11.14-slim-bookworm
COPY --from=build /opt/fleetgate /opt/fleetgate
ENV PATH=/opt/fleetgate/bin:$PATH PYTHONUNBUFFERED=1
# A number, or the kubelet cannot tell that it is not root.
USER 1000:1000
EXPOSE 8080 10254 10255 10258
# Kong's chart passes flags, and no subcommand.
ENTRYPOINT ["fleetgate", "run"]
