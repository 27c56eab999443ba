"""Airflow's simple auth manager, with rights by DAG as FAB has them."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class ByDagAuthManager(SimpleAuthManager):
    """A user named `only:ID` has its role's rights on that DAG alone."""

    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        own = user.username.partition("only:")[2]
        if own and details and details.id not in (None, own):
            return False
        return super().is_authorized_dag(method=method, user=user, access_entity=access_entity, details=details)
