# Each target sets up what it needs: Java, uv in .tools, and the locked packages in .venv.
PYTHON ?= python3
export UV := $(CURDIR)/.tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready
# The environment of tests/clouds. This package is not installed in it, as their jobs must get it from their script.
CLOUDS := .tools/clouds
FROM_CONDA_FORGE := micromamba create --yes --quiet --override-channels --channel conda-forge
# tests/conftest.py makes the groups. In the order of collection, the long ones start early and the short ones end the run.
WORKERS ?= 2
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist loadgroup --no-loadscope-reorder

.PHONY: demo ui test test-clouds test-quick lint bench docs lock java servers

demo: java $(READY)
	$(BIN)/python demo/run_demo.py

# make ui PORT=8081
ui: java $(READY)
	$(BIN)/python -m demo.run_ui .demo/ui $(PORT)

# The linters and the clouds' tests each use one core and an environment of their own, so they run side by side.
test:
	$(MAKE) --jobs 2 lint test-clouds
	$(PYTEST)

test-clouds: servers $(CLOUDS)/.ready
	$(CLOUDS)/bin/python -m pytest tests/clouds

test-quick: java lint
	$(PYTEST) -m "not slow"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ARGS="lineitem --repeats 5"
bench: java $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# The table of checks is generated from the registry.
docs: $(READY)
	sed -i.old '/^<!-- generated/q' docs/checks.md && rm docs/checks.md.old
	$(BIN)/python -m airflow_dq_provider.checks.descriptions >> docs/checks.md

LOCK := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
# Google's provider needs these large packages only for services that this package does not call.
UNUSED := google-ads google-cloud-aiplatform google-cloud-compute litellm openai ray scikit-learn scipy

lock: $(UV)
	$(LOCK) --group dev --output-file requirements-dev.txt \
		$(addprefix --extra ,kafka kubernetes mysql openlineage postgres sail)
	$(LOCK) --group clouds --output-file requirements-clouds.txt \
		$(addprefix --extra ,amazon databricks google postgres sail) $(addprefix --no-emit-package ,$(UNUSED))

java:
	@.ci/require "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" default-jre-headless "Java 17 or later"

# Java comes first, because two runs of apt-get cannot install at the same time.
servers: java $(UV)
	@.ci/require "/usr/lib/postgresql/*/bin/postgres" postgresql "PostgreSQL"
	@.ci/require /usr/share/java/postgresql.jar libpostgresql-jdbc-java "PostgreSQL's JDBC driver"
	@.ci/require /usr/sbin/mariadbd mariadb-server "MariaDB"
	@.ci/require /usr/sbin/pgbouncer pgbouncer "PgBouncer"
	@if [ -x .tools/mysql/bin/mysqld ]; then :; \
	elif command -v micromamba >/dev/null; then $(FROM_CONDA_FORGE) --prefix "$(CURDIR)/.tools/mysql" mysql-server; \
	else echo "MySQL's test will be skipped. To run it, install micromamba, which fetches MySQL from conda-forge."; fi
	@.ci/require redis-server redis-server "Redis"
	@if PATH="$$PATH:$(CURDIR)/.tools/python3.12/bin" $(UV) python find --no-project 3.12 >/dev/null 2>&1; then :; \
	elif command -v micromamba >/dev/null; then $(FROM_CONDA_FORGE) --prefix "$(CURDIR)/.tools/python3.12" python=3.12; \
	else echo "Python 3.12 is missing. Install it, for example with: $(UV) python install 3.12" >&2; exit 1; fi
	@.ci/require git git "git"
	@.ci/require chromium chromium "Chromium"

$(UV):
	@$(PYTHON) -m venv .tools || { echo "Install Python 3.11 or later with venv (Debian: python3-venv)."; exit 1; }
	.tools/bin/pip install --quiet --disable-pip-version-check uv

$(READY): requirements-dev.txt pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --requirement requirements-dev.txt --editable .
	touch $@

$(CLOUDS)/.ready: requirements-clouds.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(CLOUDS)
	$(UV) pip sync --quiet --python $(CLOUDS) requirements-clouds.txt
	touch $@
