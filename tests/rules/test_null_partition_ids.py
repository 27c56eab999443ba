"""A rule's usual id also refers to its check of the rows whose partition is null."""

from datetime import UTC, datetime

import pytest

from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.null_partition import id_in_null_partition
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection
from tests.support.shop import rule

pytestmark = pytest.mark.parametrize("usual_id", ["positive", "x" * 255], ids=["short", "shortened"])


def test_a_mute_covers_its_own_rule_in_the_null_partition(usual_id):
    mute = Mute(rule_id=usual_id, until=datetime(2100, 1, 1, tzinfo=UTC), reason="Known")
    assert mute.covers(id_in_null_partition(usual_id), "orders")
    assert not mute.covers(id_in_null_partition(usual_id[:-1]), "orders")


def test_a_selection_finds_the_rule_in_the_null_partition(usual_id):
    book = RuleBook([rule(id_in_null_partition(usual_id)), rule("other")])
    assert [each.rule_id for each in Selection(rule_ids=(usual_id,)).apply(book)] == [id_in_null_partition(usual_id)]
