"""Helpers that extract the code blocks of the manual's pages, and run or check each kind of block."""

import os
import re
import shlex
import tomllib
from pathlib import Path

import typer

from airflow_dq_provider.cli.app import app
from airflow_dq_provider.cli.options import read_settings
from tests.support.commands import dqctl
from tests.support.processes import ROOT, run

PAGES = {"readme": ROOT / "README.md"} | {page.stem.replace("-", "_"): page for page in ROOT.glob("docs/*.md")}
_OF_THE_REPOSITORY = re.compile(r"\b(?:docker|spark_jobs)/[\w.-]+")


def blocks_of(name):
    return [text for _, text in re.findall(r"^ *(```+|~~~+).*\n((?:.*\n)*?) *\1$", PAGES[name].read_text(), re.M)]


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def append(name, text):
    save(name, Path(name).read_text() + text)


def settings(text, name="example.yaml"):
    save(name, text)
    return read_settings(Path(name), None)


def python(text, **names):
    """Run a Python block of the manual, and return its variables. `names` are those that the page assumes to exist."""
    exec(text, names)
    return names


def commands(text):
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines())
    return [[os.path.expandvars(os.path.expanduser(word)) for word in words] for words in lines if words]  # noqa: PTH111


def shell(text, status=0):
    """Run each `dqctl` command in a shell block of the manual, and return a list of what each printed."""
    printed = []
    for program, *arguments in commands(text):
        assert program == "dqctl"
        printed.append(dqctl(*arguments, status=status))
    return printed


def console(text, statuses=(0,)):
    """Run each `$ dqctl` command in a block of the manual, and assert that it prints the text shown under it."""
    for step, status in zip(re.split(r"^\$ ", text, flags=re.M)[1:], statuses, strict=True):
        line, _, shown = step.partition("\n")
        [[_, *arguments]] = commands(line)
        assert dqctl(*arguments, status=status) == shown


def dqctl_options(line):
    """Parse a `dqctl` command line without running it, and return its options.

    This is for commands that tests cannot run.
    """
    [[_, name, *arguments]] = commands(line)
    return typer.main.get_command(app).commands[name].make_context(name, arguments).params


def foreign(text):
    """Check a shell block that tests cannot run because it calls other programs, such as Docker.

    Its syntax must be valid, and the files, make targets and extras of this repository that it names must exist.
    """
    run("bash", "-n", input=text)
    assert [path for path in _OF_THE_REPOSITORY.findall(text) if not (ROOT / path).exists()] == []
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert set(re.findall(r"\bmake ([\w-]+)", text)) <= set(targets)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"\w+", " ".join(re.findall(r"(?:\.\[|extras: )([\w, ]+)", text)))) <= extras.keys()
