"""Where a Spark driver reads its secrets: a file, a mounted folder, or a cloud's vault."""

from collections.abc import Callable
from pathlib import Path

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import UsageError


def read_secrets(source: str | Path) -> dict[str, str]:
    """Read all secrets in `source`, and return their values by name.

    `source` is either a folder with a file for each name, as Kubernetes mounts a Secret, or the location of one JSON
    object: a file, `aws:REGION:SECRET_ID`, `google:VERSION_NAME` or `databricks:SCOPE/KEY`. A cloud's vault is read
    with the job's own identity.
    """
    vault, _, name = str(source).partition(":")
    try:
        if vault in _VAULTS:
            text = _from_vault(vault, name)
        elif Path(source).is_dir():
            return {file.name: file.read_text().rstrip("\n") for file in Path(source).iterdir() if file.is_file()}
        else:
            text = Path(source).read_text()
        return {key: str(value) for key, value in exact_json.loads(text).items()}
    except (OSError, ValueError, AttributeError) as error:
        raise UsageError(
            f"Cannot read the secrets in {source} ({type(error).__name__}). "
            'They should be a JSON object, such as {"DQ_STORE_URL": "postgresql://..."}.'
        ) from None


def _from_vault(vault: str, name: str) -> str:
    try:
        return _VAULTS[vault](name)
    except ImportError:
        raise
    except Exception as error:
        raise UsageError(
            f"Cannot read the secret {name}: {error}\nCheck that it exists, and that the job's identity may read it."
        ) from None


def _from_aws(name: str) -> str:
    import boto3

    region, _, secret_id = name.partition(":")
    return str(boto3.client("secretsmanager", region_name=region).get_secret_value(SecretId=secret_id)["SecretString"])


def _from_google(name: str) -> str:
    from google.cloud.secretmanager import SecretManagerServiceClient

    return str(SecretManagerServiceClient().access_secret_version(name=name).payload.data.decode())


def _from_databricks(name: str) -> str:
    from databricks.sdk.runtime import dbutils

    return str(dbutils.secrets.get(*name.split("/", 1)))


_VAULTS: dict[str, Callable[[str], str]] = {"aws": _from_aws, "google": _from_google, "databricks": _from_databricks}
