# From the repository's root: docker build -f deploy/Dockerfile -t alpacon-gateway:0.2.0 .
FROM python:3.12-slim AS build
COPY . /src
RUN python -m venv /opt/gateway \
    && /opt/gateway/bin/pip install --no-cache-dir -c /src/constraints.txt '/src[otel,postgres]'

FROM python:3.12-slim
COPY --from=build /opt/gateway /opt/gateway
# Without ALPACON_MCP_JOURNAL, the journal is a file under HOME, and ends with the container.
ENV PATH=/opt/gateway/bin:$PATH HOME=/tmp
USER 10001:10001
EXPOSE 8237
ENTRYPOINT ["alpacon-gateway-http"]
