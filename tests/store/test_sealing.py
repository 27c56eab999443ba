import json
from base64 import b64decode, b64encode
from dataclasses import replace
from decimal import Decimal

import pytest

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.results.result import Sample
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.settings.settings import EncryptionSettings, SettingsDocument
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.secrets import Cipher, readable_settings, saved_settings, sealed_samples
from tests.store.test_runs import report
from tests.support.commands import dqctl
from tests.support.databases import sql

OLD, NEW = "o" * 32, "n" * 32
ROW = {"name": "Zoë", "total": Decimal("12345678901234567890.01")}
WITH_SECRETS = {
    "store": "postgresql://dq:hunter1@db/dq",
    "spark_options": {"fs.s3a.access.key": "hunter2", "fs.azure.account.key.lake": "hunter3", "any": "${FROM_OUTSIDE}"},
    "listeners": [
        {"type": "mattermost", "host": "chat", "token": "hunter5", "to": "#dq"},
        {"type": "slack", "to": "slack://T/B/hunter10", "to_owners": {"a": "https://example.com/hunter11"}},
        {"type": "kafka", "bootstrap_servers": "k", "topic": "t", "options": {"sasl.oauthbearer.config": "hunter12"}},
        {"type": "mine.Pager", "anything": {"deep": ["hunter13"]}},
    ],
    "sources": {
        "a": {"format": "jdbc", "options": {"url": "jdbc:postgresql://db/x?user=u&password=hunter6", "PWD": "hunter7"}},
        "b": {"format": "jdbc", "options": {"url": "jdbc:oracle:thin:me/hunter8@db:1521", "login": "hunter9"}},
        "c": {"path": "/data/c.csv", "key_fields": "id"},
    },
}


def test_equal_values_encrypt_to_different_texts():
    cipher = Cipher(EncryptionSettings(secret=OLD))
    assert cipher.encrypt(ROW) != cipher.encrypt(ROW)


def test_a_new_secret_decrypts_only_if_the_old_one_is_listed():
    sealed = Cipher(EncryptionSettings(secret=OLD)).encrypt(ROW)
    assert Cipher(EncryptionSettings(secret=NEW, old_secrets=[OLD])).decrypt(sealed) == ROW
    with pytest.raises(UsageError, match="key is wrong"):
        Cipher(EncryptionSettings(secret=NEW)).decrypt(sealed)


def test_any_change_to_an_encrypted_text_is_refused():
    cipher = Cipher(EncryptionSettings(secret=OLD))
    sealed = cipher.encrypt(ROW)
    raw = b64decode(sealed.removeprefix("dqenc:v1:"))
    flipped = [raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :] for at in (0, 20, 30, len(raw) - 1)]
    for text in [*(f"dqenc:v1:{b64encode(each).decode()}" for each in flipped), sealed[:20], sealed + "!", "dqenc:v2:"]:
        with pytest.raises(UsageError, match="altered"):
            cipher.decrypt(text)


@pytest.mark.parametrize("secret", [None, OLD])
def test_saved_settings_hold_no_secret(secret):
    content = {**WITH_SECRETS, "encryption": {"secret": secret, "key_fields": "login"}}
    settings = SettingsDocument(content=content).resolve({"FROM_OUTSIDE": "hunter4"})
    saved = saved_settings(settings)
    assert "hunter" not in json.dumps(saved)
    assert (saved["sources"]["c"]["path"], saved["sources"]["c"]["key_fields"]) == ("/data/c.csv", ["id"])
    readable = json.dumps(readable_settings(saved, settings.encryption))
    assert (readable.count("hunter"), readable.count("***"), OLD in readable) == (
        (13, 0, False) if secret else (0, 13, False)
    )


@pytest.fixture
def with_keys(database_url, tmp_path):
    """Give a function that runs `dqctl` with the given encryption settings.

    The store holds a run `r` with two samples and one setting, all encrypted with the secret `OLD`.
    """

    def command(*arguments, status=0, **encryption):
        (tmp_path / "dq.yaml").write_text(json.dumps({"store": database_url, "encryption": encryption}))
        return dqctl(*arguments, "--config", tmp_path / "dq.yaml", status=status)

    store, settings = Store(database_url), SettingsDocument(content={"encryption": {"secret": OLD}}).resolve({})
    run = store.begin_run(Run(run_id="r", settings={"token": Cipher(settings.encryption).encrypt("hunter2")}))
    samples = sealed_samples([Sample(run_id="r", rule_id="a", table_name="t", row_data=ROW)] * 2, settings.encryption)
    store.finish_run(replace(report(run, "a", unexpected_count=2, element_count=2), samples=samples))
    return command


def test_stored_samples_cannot_be_read_without_their_key(with_keys, database_url):
    assert [row[:10] for (row,) in sql(database_url, "SELECT row_data FROM dq_errors")] == ['"dqenc:v1:'] * 2
    assert "Set encryption.secret" in with_keys("results", "--errors", status=2)
    assert "key is wrong" in with_keys("store", "rotate-key", secret=NEW, status=2)


def test_after_a_rotation_only_the_new_key_reads_samples_and_settings(with_keys):
    assert "secret: 3." in with_keys("store", "rotate-key", secret=NEW, old_secrets=[OLD])
    shown = with_keys("results", "--errors", "--settings", secret=NEW)
    assert (shown.count('a  {"name": "Zoë", "total": 12345678901234567890.01}'), "hunter2" in shown) == (2, False)
    assert "hunter2" in with_keys("results", "--reveal", secret=NEW)
    assert "key is wrong" in with_keys("results", "--errors", secret=OLD, status=2)


@pytest.mark.usefixtures("with_keys")
def test_a_new_attempt_removes_the_earlier_samples(database_url):
    store = Store(database_url)
    store.finish_run(report(store.begin_run(Run(run_id="r")), "a"))
    assert store.read_samples("r") == []
