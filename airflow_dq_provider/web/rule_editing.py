"""Adding, editing and disabling a rule."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import TypeAdapter, ValidationError

from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.common.errors import StoreError, UsageError
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.rule_files import doubts
from airflow_dq_provider.rule_files.review import refuse_inconsistent
from airflow_dq_provider.rules.rule import Rule, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store.changes import recent_changes
from airflow_dq_provider.store.columns import seen_columns
from airflow_dq_provider.store.rules import (
    EditConflictError,
    RulesValidator,
    add_rule,
    replace_rule,
    switch_rule,
    version_of,
)
from airflow_dq_provider.web.check_menu import check_menu
from airflow_dq_provider.web.merging import merged
from airflow_dq_provider.web.page_request import Posted, Visit, require_editor
from airflow_dq_provider.web.rule_form import RuleForm
from airflow_dq_provider.web.rule_states import KnownRules
from airflow_dq_provider.web.trying import start_trial, trial_so_far

router = APIRouter(dependencies=[Depends(require_editor)])

RuleId = Annotated[str, Query(alias="id")]
_TEXTS = TypeAdapter(dict[str, str])


@router.get("/add")
def adding(visit: Visit, check: str = "", table: str = "", q: str = "") -> Response:
    visit.site.load_checks()
    if not check:
        return visit.show("checks.html", menu=check_menu(q), texts={"q": q})
    blank = RuleForm(check).texts(Rule(table_name="?", expectation_type="?"))
    return _Editor(visit).page(blank | {"table_name": table, "expectation_type": check})


@router.post("/add")
def add(visit: Visit, posted: Posted) -> Response:
    return _Editor(visit).answer(posted)


@router.get("/edit")
def editing(visit: Visit, rule_id: RuleId) -> Response:
    editor = _Editor(visit, rule_id)
    return editor.page(editor.stored_texts, mistakes=problems_of(editor.old) if editor.old else ())


@router.post("/edit")
def edit(visit: Visit, rule_id: RuleId, posted: Posted) -> Response:
    return _Editor(visit, rule_id).answer(posted)


@router.get("/columns")
def columns(visit: Visit, table: str = "") -> Response:
    """Render a table's column names as suggestions for the rule form.

    The form's script fetches this HTML fragment when the table's name in the form changes.
    """
    return visit.show("columns.html", columns=_known_columns(visit, _stored_rules(visit), table))


@router.post("/switch")
def switch(visit: Visit, rule_id: RuleId, enabled: bool) -> Response:
    work = partial(switch_rule, rule_id=rule_id, enabled=enabled, author=visit.author, check=_consistency_check(visit))
    try:
        visit.site.store.write(work)
    except UsageError as error:
        raise HTTPException(400, str(error)) from None
    return visit.go_to("rule", id=rule_id, done="enabled" if enabled else "disabled")


class _Editor:
    """Handles one request to the rule form. It edits the rule that has `rule_id`, or adds a rule if that is None."""

    def __init__(self, visit: Visit, rule_id: str | None = None) -> None:
        visit.site.load_checks()
        self._visit = visit
        self._book = _stored_rules(visit)
        self.old = old = next((rule for rule in self._book if rule.rule_id == rule_id), None)
        if rule_id is not None and old is None:
            raise HTTPException(404, "The store has no such rule. It may have been deleted, or be kept in a file.")
        self.stored_texts = RuleForm(old.expectation_type).texts(old) if old else {}

    def answer(self, posted: Mapping[str, str]) -> Response:
        """Handle a posted rule form, according to which of its buttons the user pressed.

        The form is shown again with another check's fields, or the rule is tried out without saving, or it is saved.
        """
        form = RuleForm(posted.get("expectation_type", ""))
        if self.old and posted.get("version") != version_of(self.old):
            return self.after_another_edit(posted)
        if "show_fields" in posted or posted.get("fields_of") != form.check:
            return self.page(posted, is_other_check="show_fields" not in posted)
        rule, mistakes = form.read(posted, self.old)
        if mistakes:
            return self.page(posted, 422, mistakes)
        if "try" in posted:
            return self._try(rule, posted)
        # If the rule looks mistaken, as with an unknown column, the form comes back with warnings and a button "Save
        # anyway". That button posts a hash of the warnings, so it confirms only the ones that the user saw.
        if (found := self._new_doubts(rule)) and posted.get("despite") != digest(found):
            return self.page(posted, 422, doubts=found, despite=digest(found))
        return self._save(rule, posted)

    def page(self, texts: Mapping[str, str], status: int = 200, mistakes: Sequence[str] = (), **shown: Any) -> Response:
        visit = self._visit
        return visit.show(
            "rule_form.html",
            status,
            form=RuleForm(texts.get("expectation_type", "")),
            texts=texts,
            old=self.old,
            version=self.old and version_of(self.old),
            began_with=self.stored_texts,
            checks={heading: {each.name: each.title for each in checks} for heading, checks in check_menu().items()},
            tables=doubts.known_tables(self._book, visit.site.sources),
            columns=_known_columns(visit, self._book, texts.get("table_name", "")),
            mistakes=mistakes,
            rules_are_in_lake=visit.site.settings.rules_are_in_lake,
            **shown,
        )

    def _try(self, rule: Rule, posted: Mapping[str, str]) -> Response:
        try:
            dag_run_id = start_trial(self._visit, rule, posted)
        except UsageError as error:
            return self.page(posted, 422, [str(error)])
        return self.page(posted, trial=trial_so_far(self._visit, dag_run_id))

    def _save(self, rule: Rule, posted: Mapping[str, str]) -> Response:
        visit, old, check = self._visit, self.old, _consistency_check(self._visit)
        store, author = visit.site.store, visit.author
        try:
            if old:
                store.write(lambda connection: replace_rule(connection, rule, version_of(old), author, check))
            else:
                rule = store.write(lambda connection: add_rule(connection, rule, author, check))
        except EditConflictError:
            return _Editor(visit, rule.rule_id).after_another_edit(posted)
        except UsageError as error:
            return self.page(posted, 422, [str(error)])
        except StoreError as error:
            return self.page(posted, 503, store_error=str(error))
        return visit.go_to("rule", id=rule.rule_id, done="saved")

    def _new_doubts(self, rule: Rule) -> list[str]:
        """Warnings about likely mistakes in the edited rule, such as an unknown column.

        A warning that also applied before this edit is left out, so that the user is not asked about it on every save.
        """
        visit, both = self._visit, [rule, self.old] if self.old else [rule]
        tables = [name for each in both for name in doubts.tables_of(each)]
        seen = visit.read(lambda connection: seen_columns(connection, tables))
        now, *before = (
            doubts.likely_mistakes(each, seen) + doubts.unconfirmed_names(each, seen, self._book, visit.site.sources)
            for each in both
        )
        return [doubt for doubt in now if not any(doubt in earlier for earlier in before)]

    def after_another_edit(self, posted: Mapping[str, str]) -> Response:
        """Handle a form whose rule someone else saved while the form was open: show both edits merged, for review."""
        visit, current = self._visit, self.old
        assert current
        try:
            began_with = _TEXTS.validate_json(posted.get("began_with", ""))
        except ValidationError:
            raise HTTPException(409, "The rule has changed since this form was opened. Open it again.") from None
        # If the stored rule already equals what this form would save, there is no conflict: the same form was sent
        # twice, as by a double click.
        as_posted, _ = RuleForm(posted.get("expectation_type", "")).read(posted, current)
        if version_of(as_posted) == version_of(current) and posted.keys().isdisjoint({"try", "show_fields"}):
            return visit.go_to("rule", id=current.rule_id, done="saved")
        merge = merged(began_with, posted, current)
        last_change = visit.read(lambda connection: recent_changes(connection, 1, rule_id=current.rule_id))
        return self.page(merge.texts, 409, merge=merge, last_change=last_change)


def _stored_rules(visit: Visit) -> RuleBook:
    return visit.read(partial(KnownRules, sources=visit.site.sources)).book


def _known_columns(visit: Visit, stored: RuleBook, table: str) -> list[str]:
    """The column names that the rule form suggests for a table.

    They are the columns that a run last saw in the table. If no run has recorded any, they are the columns that the
    table's stored rules name.
    """
    table = table.strip()
    seen = visit.read(lambda connection: seen_columns(connection, [table]))
    return seen.get(table_key(table)) or doubts.columns_in_rules(stored, table)


def _consistency_check(visit: Visit) -> RulesValidator:
    return partial(refuse_inconsistent, sources=visit.site.sources)
