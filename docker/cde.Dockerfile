# docker build -f docker/cde.Dockerfile --build-arg BASE_IMAGE=<your dex-spark-runtime image> -t dq-runtime .
# The base must have Spark 3.5 or later, and match your CDE version.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}

USER root
RUN yum install -y python3.11 && yum clean all

COPY . /tmp/source
RUN python3.11 -m venv /opt/dq \
    && PIP_NO_CACHE_DIR=1 PIP=/opt/dq/bin/pip /tmp/source/docker/install-spark-side.sh

ENV PYSPARK_PYTHON=/opt/dq/bin/python PYSPARK_DRIVER_PYTHON=/opt/dq/bin/python
# CDE runs jobs as this user.
USER 1345
