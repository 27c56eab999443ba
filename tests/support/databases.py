"""Fixtures that start real PostgreSQL, PgBouncer, MariaDB and MySQL servers, and give each test an empty database."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

import pytest
from sqlalchemy import NullPool, create_engine, make_url
from sqlalchemy.exc import OperationalError

PASSWORD = "canary-7Qx2-password"
# A test that takes `database_url` runs on each of these databases. To choose others, set the variable, as in
# `DQ_TEST_DATABASES=mysql,pgbouncer pytest tests/store`.
_DATABASES = os.environ.get("DQ_TEST_DATABASES", "sqlite,postgres,mariadb").split(",")
_MYSQL = Path(__file__).parents[2] / ".tools/mysql/bin/mysqld"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def sql(url, *statements):
    """Run SQL statements directly on a database, as a SQL client would, and return the last one's rows."""
    with create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return [tuple(row) for row in result] if result.returns_rows else None


def _program(name, package):
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin")))]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return found or pytest.fail(f"{name} is missing. Install it: apt-get install {package}")


@contextmanager
def _server_folder():
    """Give a temporary folder for a database server, and the `subprocess` options with which to start the server in it.

    Under root, the options switch to the user `nobody`, because the servers refuse to run as root.
    """
    with tempfile.TemporaryDirectory(prefix="dq-server-") as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        yield Path(folder), options


@contextmanager
def _serving(command, options, url, stop):
    log = Path(options["cwd"], "log")
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as server:
        try:
            deadline = time.monotonic() + 90
            while not _answers(url):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield url
        finally:
            server.send_signal(stop)


def _answers(url):
    try:
        return sql(url, "SELECT 1")
    except OperationalError:
        return False


@contextmanager
def new_postgres():
    """Create a PostgreSQL data folder, and give a function `serving(stop_signal)` that runs a server on it.

    `serving` returns a context manager that yields the URL, and sends the signal when its block ends. A test can call
    it again to restart the server on the same data.
    """
    port = free_port()
    with _server_folder() as (folder, options):
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        create = ["-D", "data", "-U", "dq", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale"]
        subprocess.run([_program("initdb", "postgresql"), *create, "--no-sync"], check=True, **options)
        # The server's time zone is not UTC, to expose any timestamp that wrongly depends on it.
        serve = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F", "-c", "timezone=Asia/Tokyo"]
        url = f"postgresql+psycopg://dq:{PASSWORD}@127.0.0.1:{port}/postgres"
        yield partial(_serving, [_program("postgres", "postgresql"), *serve], options, url)


@pytest.fixture(scope="session")
def postgres_server():
    with new_postgres() as serving, serving(signal.SIGINT) as url:
        yield url


@pytest.fixture(scope="session")
def mariadb_server():
    port = free_port()
    with _server_folder() as (folder, options):
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        subprocess.run([_program("mariadb-install-db", "mariadb-server"), *common], check=True, **options)
        (folder / "init.sql").write_text(f"GRANT ALL ON *.* TO dq@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n")
        (folder / "init.sql").chmod(0o644)
        serve = [
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={folder}/socket",
            f"--init-file={folder}/init.sql",
            "--skip-name-resolve",
            "--character-set-server=latin1",
            "--default-time-zone=+09:00",
        ]
        url = f"mysql+pymysql://dq:{PASSWORD}@127.0.0.1:{port}/mysql"
        with _serving([_program("mariadbd", "mariadb-server"), *common, *serve], options, url, signal.SIGTERM):
            yield url


@pytest.fixture(scope="session")
def pgbouncer_server(postgres_server):
    """Start PgBouncer in transaction mode in front of PostgreSQL, and give its URL.

    Its pool has only two connections, so clients soon share them, which exposes any state left in a session.
    """
    postgres, port = make_url(postgres_server), free_port()
    with _server_folder() as (folder, options):
        files = {
            "users": f'"dq" "{PASSWORD}"\n',
            "pgbouncer.ini": (
                f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
                f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
                "auth_type = scram-sha-256\nauth_file = users\n"
                "pool_mode = transaction\ndefault_pool_size = 2\nserver_idle_timeout = 5\n"
            ),
        }
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o644)
        url = postgres.set(port=port).render_as_string(hide_password=False)
        with _serving([_program("pgbouncer", "pgbouncer"), "pgbouncer.ini"], options, url, signal.SIGKILL):
            yield url


@pytest.fixture(scope="session")
def mysql_server(tmp_path_factory):
    if not _MYSQL.exists():
        pytest.skip("MySQL is not in Debian. `make servers` installs it from conda-forge if micromamba is on PATH.")
    folder, port = tmp_path_factory.mktemp("mysql"), free_port()
    common = [_MYSQL, "--no-defaults", f"--datadir={folder}/data", "--innodb-doublewrite=OFF", "--skip-log-bin"]
    common += ["--user=root"] if os.geteuid() == 0 else []
    subprocess.run([*common, "--initialize-insecure"], check=True)
    (folder / "init.sql").write_text(f"CREATE USER dq IDENTIFIED BY '{PASSWORD}';\nGRANT ALL ON *.* TO dq;\n")
    serve = [
        "--bind-address=127.0.0.1",
        f"--port={port}",
        "--socket=socket",
        "--mysqlx=OFF",
        f"--init-file={folder}/init.sql",
        "--character-set-server=latin1",
        "--default-time-zone=+09:00",
    ]
    url = f"mysql+pymysql://dq:{PASSWORD}@127.0.0.1:{port}/mysql"
    with _serving([*common, *serve], {"cwd": folder}, url, signal.SIGKILL):
        yield url


def new_database(server):
    name = f"dq_{uuid4().hex}"
    sql(server, f"CREATE DATABASE {name}")
    return make_url(server).set(database=name).render_as_string(hide_password=False)


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/dq.db"


@pytest.fixture
def postgres_url(postgres_server):
    return new_database(postgres_server)


@pytest.fixture
def mariadb_url(mariadb_server):
    return new_database(mariadb_server)


@pytest.fixture
def pgbouncer_url(pgbouncer_server):
    return new_database(pgbouncer_server)


@pytest.fixture
def mysql_url(mysql_server):
    return new_database(mysql_server)


@pytest.fixture(params=[pytest.param(name, marks=() if name == "sqlite" else pytest.mark.slow) for name in _DATABASES])
def database_url(request):
    return request.getfixturevalue(f"{request.param}_url")
