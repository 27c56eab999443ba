"""Converting an ODCS contract's custom quality rules that are written in SodaCL. Each may hold several checks."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.exact_yaml import parse_yaml
from airflow_dq_provider.importers import soda
from airflow_dq_provider.importers.conversion import Conversion, ImportOptions
from airflow_dq_provider.importers.odcs.clauses import Clause
from airflow_dq_provider.rules.rule import Severity


def soda_rules(clause: Clause, owner: str | None, options: ImportOptions) -> Conversion | None:
    """Convert a contract's custom quality rule that has `engine: soda`, by importing the SodaCL inside it.

    Returns None if the rule is for another engine, or if its implementation is neither a list of checks nor a file
    with a section `checks for`.
    """
    document, origin = clause.spec.get("implementation"), clause.part.origin
    if str(clause.spec.get("engine")).lower() not in ("soda", "sodacl"):
        return None
    with suppress(UsageError):
        document = parse_yaml(document, Path(origin)) if isinstance(document, str) else document
    if isinstance(document, list):
        document = {f"checks for {quoted(clause.element.table)}": document}
    if not isinstance(document, dict) or not any(header.startswith("checks for ") for header in document):
        return None
    found = soda.convert(document, clause.part.file, replace(options, documents={}))
    stated = {"origin": origin, "owner": owner}
    if clause.descriptive_fields["severity"] is not Severity.CRITICAL:
        stated["severity"] = clause.descriptive_fields["severity"]
    prefix = f"{clause.given_id}." if clause.given_id else ""
    found.rules = [
        rule.model_copy(
            update=stated | {"rule_id": prefix + rule.rule_id, "tags": (*rule.tags, *clause.descriptive_fields["tags"])}
        )
        for rule in found.rules
    ]
    return found
