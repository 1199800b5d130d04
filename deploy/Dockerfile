# From the repository's root: docker build -f deploy/Dockerfile -t habitus .
FROM python:3.11-slim AS build
# Such as "[postgres]" or "[postgres,cluster]".
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY dicom_sr dicom_sr
COPY models models
COPY service service
RUN python -m venv /opt/habitus && /opt/habitus/bin/pip install --no-cache-dir ".${EXTRAS}"

FROM python:3.11-slim
RUN groupadd --gid 10104 habitus \
 && useradd --uid 10104 --gid habitus --home-dir /data --shell /usr/sbin/nologin habitus \
 && install -d -o habitus -g habitus -m 700 /data
COPY --from=build /opt/habitus /opt/habitus
ENV PATH=/opt/habitus/bin:$PATH \
    HABITUS_CONFIG=/etc/habitus/habitus.toml \
    HABITUS_DATA_DIR=/data/node \
    HABITUS_MODELS_DIR=/data/models
USER 10104:10104
WORKDIR /data
VOLUME /data
EXPOSE 11112 8104
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
  CMD ["python", "-c", "import http.client, os; link = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('HABITUS_HTTP_PORT', 8104))); link.request('GET', '/healthz'); raise SystemExit(link.getresponse().status != 200)"]
ENTRYPOINT ["habitus"]
CMD ["serve"]
