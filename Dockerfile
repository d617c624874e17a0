# The operator's image. Any base with Python 3.11 or later, its venv module and glibc will do.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements/operator.txt requirements/
RUN python3 -m venv /opt/kueuebench \
 && /opt/kueuebench/bin/pip install --no-deps --only-binary :all: -r requirements/operator.txt
COPY pyproject.toml README.md LICENSE ./
COPY operator operator
RUN /opt/kueuebench/bin/pip install --no-deps . \
 && /opt/kueuebench/bin/pip check \
 && /opt/kueuebench/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=kueuebench org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/kueuebench /opt/kueuebench
ENV PATH=/opt/kueuebench/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1 HOME=/tmp
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["kueuebench"]
CMD ["operator"]
