# From the root of the repository:
#   docker build -f deploy/Dockerfile -t dcenode .
#   docker build -f deploy/Dockerfile -t dcenode:cuda --build-arg DEVICE=cuda .
ARG DEVICE=cpu

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/dcenode/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/dcenode

FROM base AS torch-cpu
RUN pip install --index-url https://download.pytorch.org/whl/cpu torch torchvision

# These wheels bring the CUDA libraries; the host gives only its driver.
FROM base AS torch-cuda
RUN pip install torch torchvision

FROM torch-${DEVICE} AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY models models
COPY node node
COPY training training
RUN pip install '.[postgresql]'

FROM base
COPY --from=build /opt/dcenode /opt/dcenode
RUN groupadd --gid 10001 dcenode \
 && useradd --uid 10001 --gid dcenode --home-dir /var/cache/dcenode --no-create-home dcenode \
 && install -d -o dcenode -g dcenode -m 700 /var/lib/dcenode /var/cache/dcenode
USER 10001:10001
ENV HOME=/var/cache/dcenode DCENODE_DATA=/var/lib/dcenode DCENODE_MONITORING__PORT=9464
VOLUME /var/lib/dcenode /var/cache/dcenode
EXPOSE 11112
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python", "-c", \
    "import http.client, os; \
    node = http.client.HTTPConnection('127.0.0.1', int(os.environ['DCENODE_MONITORING__PORT'])); \
    node.request('GET', '/health'); \
    raise SystemExit(node.getresponse().status != 200)"]
ENTRYPOINT ["dcenode"]
CMD ["serve"]
