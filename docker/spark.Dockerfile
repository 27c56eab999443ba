# docker build -f docker/spark.Dockerfile -t dq-spark .
# A standalone master or worker. Its Python and Spark must be those of the Airflow image, where the driver runs.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends default-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

COPY . /tmp/source
RUN PIP_NO_CACHE_DIR=1 /tmp/source/docker/install-spark-side.sh pyspark==4.3.0 \
    && useradd --create-home spark

USER spark
WORKDIR /home/spark
