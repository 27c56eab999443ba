"""Telling whether a path lies in a DAG bundle that Airflow fetches, for example from git.

Airflow puts each version of such a bundle in a new folder on each machine, and later deletes the old folders. So a file
that must last, such as a SQLite store, cannot be kept there.
"""

from pathlib import Path

from airflow.providers.common.compat.sdk import conf

from airflow_dq_provider.common.errors import UsageError


def is_in_a_bundle(path: str | Path) -> bool:
    """Whether an absolute path or a `file:` URL leads into a DAG bundle that Airflow fetches, for example from git.

    A plain DAGs folder, which Airflow reads in place, does not count.
    """
    from airflow.dag_processing.bundles.base import get_bundle_storage_root_path

    local = Path(str(path).removeprefix("file://").removeprefix("file:"))
    root = get_bundle_storage_root_path().resolve()
    # Compare the path with each bundle's own folder, rather than with the bundles' common parent `root`. The parent may
    # hold other files too, and could even be Airflow's home.
    return local.is_absolute() and any(local.resolve().is_relative_to(root / name) for name in fetched_bundles())


def require_outside_bundles(key: str, path: str) -> None:
    """Raise UsageError if `path`, the value of the setting `key`, is in a DAG bundle that Airflow fetches.

    Airflow deletes old copies of such a bundle, and files written there would be lost.
    """
    if is_in_a_bundle(path):
        raise UsageError(
            f"{key} leads into a DAG bundle, whose files Airflow replaces at each deploy: {path}. "
            "Give an absolute path outside the bundle, or a URL."
        )


def fetched_bundles() -> list[str]:
    """The names of the DAG bundles that Airflow fetches, as from git. Local folders, read in place, are left out."""
    bundles = conf.getjson("dag_processor", "dag_bundle_config_list", fallback=None) or []
    return [bundle["name"] for bundle in bundles if not bundle["classpath"].endswith(".LocalDagBundle")]
