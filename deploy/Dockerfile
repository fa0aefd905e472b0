# From the top of the checkout: docker build --file deploy/Dockerfile --tag streamseg .
FROM python:3.15-slim AS base
# numba caches kernels by CPU model. A fixed name makes the build's cache valid on every machine.
ARG CPU=generic
ENV PATH=/opt/streamseg/bin:$PATH NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/tmp/kernels

FROM base AS build
COPY . /usr/src/streamseg
RUN python3 -m venv /opt/streamseg
RUN python -m pip install --no-cache-dir /usr/src/streamseg
RUN NUMBA_CACHE_DIR=/opt/streamseg/kernels python -c "from streamseg.runtime.resources import warm_up; warm_up()"
RUN install -m 755 /usr/src/streamseg/deploy/entrypoint.sh /opt/streamseg/bin/entrypoint

FROM base
COPY --from=build /opt/streamseg /opt/streamseg
RUN install -d -m 700 -o 10001 -g 10001 /var/lib/streamseg
USER 10001:10001
VOLUME /var/lib/streamseg
EXPOSE 5557 5558 9464
# http.client, because urllib would go through a proxy named in the environment.
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1:9464', timeout=5); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["entrypoint"]
CMD ["run", "--json", "--config", "/etc/streamseg/streamseg.toml", "--state", "/var/lib/streamseg", "--http", "0.0.0.0:9464"]
