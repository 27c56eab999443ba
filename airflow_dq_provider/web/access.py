"""What a user may see and do, as Airflow's auth manager decides it."""

from functools import cached_property
from urllib.parse import urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.base_auth_manager import ResourceMethod
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.configuration import conf
from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from fastapi import HTTPException, Request
from sqlalchemy import select

from airflow_dq_provider.results.health import EVERYONE, Audience

# An id that no DAG has. A user whom Airflow allows something on this DAG must have that right for all DAGs.
_NO_SUCH_DAG = "dq--any--other--dag"


def ad_hoc_dag_id() -> str:
    return str(conf.get("dq", "ad_hoc_dag_id"))


class Rights:
    def __init__(self, user: BaseUser) -> None:
        self.user = user

    @cached_property
    def may_enter(self) -> bool:
        return self._has_general_right_to_runs or bool(self.audience.dag_ids)

    @cached_property
    def _has_general_right_to_runs(self) -> bool:
        """Whether the user has the general right to read DAG runs, which covers every DAG that the user may read.

        Without it, the user may still read the runs of single DAGs, as Airflow's FAB auth manager can grant that.
        """
        return self._may("GET", None, DagAccessEntity.RUN)

    @cached_property
    def audience(self) -> Audience:
        """The DAGs whose runs this user may see.

        A run with no DAG, or of a deleted DAG, could be anyone's, so seeing it needs the right to read every DAG.
        """
        readable = get_auth_manager().get_authorized_dag_ids(user=self.user)
        if not self._has_general_right_to_runs:
            return Audience(frozenset(each for each in readable if self._may("GET", each, DagAccessEntity.RUN)))
        with create_session() as session:
            reads_all = readable.issuperset(session.scalars(select(DagModel.dag_id)))
        return EVERYONE if reads_all and self._may("GET", _NO_SUCH_DAG) else Audience(frozenset(readable))

    @cached_property
    def may_edit(self) -> bool:
        return self._may("PUT", ad_hoc_dag_id())

    @cached_property
    def may_run(self) -> bool:
        return self._may("POST", ad_hoc_dag_id(), DagAccessEntity.RUN)

    def may_see_samples(self, dag_id: str | None) -> bool:
        return self.audience.sees(dag_id) and self._may("PUT", dag_id or _NO_SUCH_DAG)

    def _may(self, method: ResourceMethod, dag_id: str | None, entity: DagAccessEntity | None = None) -> bool:
        details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id) if dag_id else None)
        manager = get_auth_manager()
        return manager.is_authorized_dag(method=method, access_entity=entity, details=details, user=self.user)


def refuse_cross_site(request: Request) -> None:
    """Guard against cross-site request forgery: refuse a POST that may have come from a page of another site.

    Airflow's login cookie is no proof of origin, because a browser also sends it with requests from a neighbouring
    site, such as another subdomain.
    """
    if request.method == "GET":
        return
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        is_ours = site == "same-origin"
    elif origin is not None:
        # Over plain HTTP a browser sends no Sec-Fetch-Site header, so the Origin header is compared with Airflow's own
        # host instead.
        base = urlsplit(conf.get("api", "base_url", fallback=""))
        is_ours = origin.partition("://")[2] in {request.headers.get("host"), base.netloc} - {""}
    else:
        # A client that sends neither Sec-Fetch-Site nor Origin must send a bearer token, which a browser never adds by
        # itself.
        is_ours = request.headers.get("authorization", "").lower().startswith("bearer ")
    if not is_ours:
        raise HTTPException(403, "This request did not come from a page of this Airflow. Open the form again.")
