# From the repository's root: docker build -f deploy/Dockerfile -t trtmon:0.1.0 .
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY . /source
# Only workers call CUDA, and they bring their own bindings.
RUN python3 -m venv /opt/trtmon \
    && /opt/trtmon/bin/pip install --no-cache-dir /source \
    && /opt/trtmon/bin/pip uninstall --yes cuda-bindings cuda-pathfinder setuptools pip

FROM ${BASE}
COPY --from=build /opt/trtmon /opt/trtmon
ENV PATH=/opt/trtmon/bin:/usr/local/bin:/usr/bin:/bin \
    TRTMON_LISTEN=0.0.0.0:10940
USER 10940:10940
EXPOSE 10940
ENTRYPOINT ["trtmon"]
CMD ["serve"]
