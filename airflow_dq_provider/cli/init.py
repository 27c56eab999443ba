"""The command `dqctl init`, which writes a starter project."""

import os
import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from airflow_dq_provider.cli.options import ConfigOption, StoreOption, read_settings, required_store
from airflow_dq_provider.common.errors import UsageError

_STARTER = Path(__file__).parents[1] / "starter"
_DEFAULT_STORE = '"sqlite:///dq.db"'


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Write a small project to start from: data, rules, settings and a DAG."""
    from airflow_dq_provider.common import exact_json
    from airflow_dq_provider.rule_files.loading import load_rules

    if config:
        raise UsageError("init writes a dq.yaml of its own. Leave --config out, and name another store with --store.")
    files = [path.relative_to(_STARTER) for path in _STARTER.rglob("*") if path.suffix in (".yaml", ".csv", ".py")]
    if taken := [str(name) for name in sorted([*files, Path("dq.db")]) if (folder / name).exists()]:
        raise UsageError(f"{folder} already has {', '.join(taken)}. Name a new folder.")
    rules = load_rules(_STARTER / "rules.yaml")
    settings_text = (_STARTER / "dq.yaml").read_text()
    if store:
        settings_text = settings_text.replace(_DEFAULT_STORE, exact_json.dumps(_checked_store(store)))
    try:
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(_STARTER / name, folder / name)
        (folder / "dq.yaml").write_text(settings_text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. Name a folder that you may write.") from None
    required_store(read_settings(folder / "dq.yaml", None)).import_rules(rules)
    print(
        f"Wrote {', '.join(sorted(map(str, files)))}, and imported {len(rules)} rules. Next:\n",
        f"  cd {shlex.quote(str(folder))}",
        "  dqctl run",
        '  airflow db migrate && AIRFLOW__CORE__DAGS_FOLDER="$PWD/dags" airflow dags test dq_checks',
        sep="\n",
    )


def _checked_store(url: str) -> str:
    """Check the URL of `--store`, and return it as the settings file should hold it.

    A store that already has rules is refused, so that the examples are not mixed with a team's real rules.
    """
    from airflow_dq_provider.settings.settings import SettingsDocument, StoreSettings
    from airflow_dq_provider.store import Store

    document = SettingsDocument(content={"store": url}, origin="--store")
    if Store.from_settings(document.resolve(os.environ).store or StoreSettings()).read_rules():
        raise UsageError("That store already has rules, and the examples would run with them. Name an empty one.")
    return StoreSettings(url=url).starting_at(Path.cwd()).url
