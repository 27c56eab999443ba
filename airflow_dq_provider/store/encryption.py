"""AES-256-GCM for single values. A value is `dqenc:v1:` and then, in base64, a salt, a nonce and the ciphertext."""

import os
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.settings.settings import EncryptionSettings

_MARK = "dqenc:"
_PREFIX = f"{_MARK}v1:"
_SALT_BYTES = 16
_NONCE_BYTES = 12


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
