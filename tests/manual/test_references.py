"""Tests that the manual's links, commands and options exist, and that it omits no page, command or store column."""

import re

import typer

from airflow_dq_provider.cli.app import app
from airflow_dq_provider.store.tables import dq_notices
from tests.manual.pages import PAGES

MANUAL = "\n".join(page.read_text() for page in PAGES.values())


def options_by_command(command, name="dqctl"):
    found = {name: {each for option in command.params if not option.hidden for each in option.opts if "--" in each}}
    for part, inner in getattr(command, "commands", {}).items():
        found |= options_by_command(inner, f"{name} {part}")
    return found


OPTIONS = options_by_command(typer.main.get_command(app))
# `show` is the default subcommand of `dqctl results`, so the manual leaves that word out.
OPTIONS["dqctl results"] = OPTIONS.pop("dqctl results show")


def test_every_link_leads_to_a_page_and_heading():
    def headings(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    broken = []
    for page in PAGES.values():
        for name, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (heading and heading not in headings(target)):
                broken.append(f"{page.name}: {name}#{heading}")
    assert broken == []


def test_the_readme_lists_every_page():
    index = PAGES["readme"].read_text().partition("## Docs")[2]
    assert [name for name, page in PAGES.items() if f"(docs/{page.name})" not in index] == ["readme"]


def test_each_command_in_the_prose_has_the_options_that_it_is_given():
    wrong = []
    for line in re.findall(r"`(dqctl[^`]*)`", MANUAL):
        command = " ".join(re.match(r"dqctl(\s[a-z][a-z-]*\b(?![./]))*", line)[0].split())
        if command not in OPTIONS or not set(re.findall(r"--[\w-]+", line)) <= OPTIONS[command] | {"--help"}:
            wrong.append(line)
    assert wrong == []


def test_every_command_is_in_the_manual():
    assert [command for command in OPTIONS if command not in MANUAL] == []


def test_the_store_page_lists_every_column():
    rows = {
        line.split("`")[1]: line for line in PAGES["store"].read_text().splitlines() if re.match(r"\| \[?`dq_", line)
    }
    tables = [table for table in dq_notices.metadata.tables.values() if table is not dq_notices]
    missing = [str(column) for table in tables for column in table.c if f"`{column.name}`" not in rows[table.name]]
    assert missing == []
