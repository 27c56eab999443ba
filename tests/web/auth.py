"""An auth manager for the page tests: Airflow's simple one, extended with rights on single DAGs as FAB has them."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class ByDagAuthManager(SimpleAuthManager):
    """Limits a user whose name is `only:DAG_ID` to that one DAG. Other users keep their role's rights on all DAGs."""

    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        own = user.username.partition("only:")[2]
        if own and details and details.id not in (None, own):
            return False
        return super().is_authorized_dag(method=method, user=user, access_entity=access_entity, details=details)
