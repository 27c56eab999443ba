"""Hiding a run's samples of failing rows, and the secrets in its settings, from people who can read the store.

Values are encrypted one by one with AES-256-GCM. An encrypted value is the text `dqenc:v1:`, followed by the base64 of
a salt, a nonce and the ciphertext.
"""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import SecretStr
from sqlalchemy import Connection, bindparam, select

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.results.result import Sample
from airflow_dq_provider.settings.settings import REDACTED, SENSITIVE_KEY, EncryptionSettings, Settings
from airflow_dq_provider.store.tables import dq_errors, dq_runs

_MARK = "dqenc:"
_PREFIX = f"{_MARK}v1:"
_SALT_BYTES = 16
_NONCE_BYTES = 12

# Finds credentials inside a setting's text, so that the setting is not stored in the clear. It matches
# user:password@host, Oracle's user/password@host, and password=... in a URL or a connection string.
_HOLDS_CREDENTIALS = re.compile(rf"[:/][^\s/@]*@|://[^\s/:]*:.*@|(?:{SENSITIVE_KEY}|\bsig)\w*\s*=", re.IGNORECASE)


def is_encrypted(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_MARK)


class Cipher:
    """Encrypts with the current secret, and decrypts with the current secret or an old one.

    Deriving a key is slow, so all values that one Cipher encrypts share a salt.
    """

    def __init__(self, settings: EncryptionSettings) -> None:
        self._secrets = [secret.get_secret_value() for secret in (settings.secret, *settings.old_secrets) if secret]
        self._has_secret = settings.secret is not None
        self._salt = os.urandom(_SALT_BYTES)
        self._keys: dict[tuple[str, bytes], AESGCM] = {}

    def encrypt(self, value: Any) -> str:
        if not self._has_secret:
            raise UsageError("There is no key to encrypt with. Set encryption.secret in the settings.")
        nonce = os.urandom(_NONCE_BYTES)
        plain = exact_json.dumps(value).encode(errors="backslashreplace")
        sealed = self._key(self._secrets[0], self._salt).encrypt(nonce, plain, _PREFIX.encode())
        return _PREFIX + b64encode(self._salt + nonce + sealed).decode()

    def decrypt(self, text: str) -> Any:
        if not self._secrets:
            raise UsageError("This is encrypted. Set encryption.secret in the settings.")
        if not text.startswith(_PREFIX):
            raise UsageError("This was altered, or encrypted by a newer airflow-dq-provider. Upgrade the package.")
        for secret in self._secrets:
            with suppress(InvalidTag, ValueError):
                raw = b64decode(text.removeprefix(_PREFIX), validate=True)
                salt, nonce, sealed = (
                    raw[:_SALT_BYTES],
                    raw[_SALT_BYTES:][:_NONCE_BYTES],
                    raw[_SALT_BYTES:][_NONCE_BYTES:],
                )
                return exact_json.loads(self._key(secret, salt).decrypt(nonce, sealed, _PREFIX.encode()).decode())
        raise UsageError(
            "Cannot decrypt: the key is wrong, or the text was altered. "
            "If the secret has changed, list the earlier one in encryption.old_secrets."
        )

    def _key(self, secret: str, salt: bytes) -> AESGCM:
        if (secret, salt) not in self._keys:
            self._keys[secret, salt] = AESGCM(Scrypt(salt, length=32, n=2**14, r=8, p=1).derive(secret.encode()))
        return self._keys[secret, salt]


def saved_settings(settings: Settings) -> dict[str, Any]:
    """The settings as `dq_runs` stores them: sensitive values are encrypted, or redacted if no secret is set."""
    encryption = settings.encryption
    sensitive_key = re.compile("|".join([SENSITIVE_KEY, *map(re.escape, encryption.key_fields)]), re.IGNORECASE)
    hide = Cipher(encryption).encrypt if encryption.secret else lambda _: REDACTED

    def saved(key: str, value: Any) -> Any:
        if isinstance(value, SecretStr):
            return hide(value.get_secret_value())
        if not isinstance(value, str):
            return value
        is_sensitive = sensitive_key.search(key) or _HOLDS_CREDENTIALS.search(value) or settings.has_secret_in(value)
        return hide(value) if is_sensitive or is_encrypted(value) else value

    content = settings.model_dump(by_alias=True, exclude_none=True, exclude={"encryption": {"secret", "old_secrets"}})
    return dict(exact_json.plain(_map_values(content, saved)))


def readable_settings(saved: Mapping[str, Any], encryption: EncryptionSettings) -> dict[str, Any]:
    cipher = Cipher(encryption)
    return dict(_map_values(saved, lambda _, value: cipher.decrypt(value) if is_encrypted(value) else value))


def sealed_samples(samples: list[Sample], encryption: EncryptionSettings) -> list[Sample]:
    if not (encryption.secret and encryption.encrypt_samples):
        return samples
    cipher = Cipher(encryption)
    return [sample.model_copy(update={"row_data": cipher.encrypt(sample.row_data)}) for sample in samples]


def readable_samples(samples: Iterable[Sample], encryption: EncryptionSettings) -> list[Sample]:
    cipher = Cipher(encryption)
    return [
        sample.model_copy(update={"row_data": cipher.decrypt(row)})
        if isinstance(row := sample.row_data, str)
        else sample
        for sample in samples
    ]


def rotate_run(connection: Connection, run_id: str, cipher: Cipher) -> int:
    """Encrypt a run's encrypted settings and samples again with the current secret. Returns the number of values."""
    count = 0

    def renewed(_: str, value: Any) -> Any:
        nonlocal count
        count += is_encrypted(value)
        return cipher.encrypt(cipher.decrypt(value)) if is_encrypted(value) else value

    this_run, of_this_run = dq_runs.c.run_id == run_id, dq_errors.c.run_id == run_id
    settings = connection.scalar(select(dq_runs.c.settings).where(this_run).with_for_update())
    connection.execute(dq_runs.update().where(this_run), {"settings": _map_values(settings, renewed)})
    samples = connection.execute(select(dq_errors.c.ordinal, dq_errors.c.row_data).where(of_this_run))
    if rows := [{"place": place, "row_data": renewed("", row)} for place, row in samples if is_encrypted(row)]:
        connection.execute(dq_errors.update().where(of_this_run, dq_errors.c.ordinal == bindparam("place")), rows)
    return count


def _map_values(value: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    """A copy of nested dicts and lists, with each plain value replaced by `change(key, value)`."""
    if isinstance(value, Mapping):
        return {name: _map_values(item, change, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_values(item, change, key) for item in value]
    return change(key, value)
