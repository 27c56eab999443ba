"""The Airflow plugin that adds the Data Quality pages.

Every Airflow process loads this module, so the pages' code is imported only when the API server asks for the app.
"""

import logging
from typing import Any
from urllib.parse import quote, urlsplit

from airflow.providers.common.compat.sdk import AirflowPlugin, conf

from airflow_dq_provider.provider_info import PAGES_PATH, PAGES_TITLE


def _icon(colour: str, fill: str) -> str:
    """The icon for Airflow's navigation bar, as a data URL.

    `fill` is the icon's background colour, which keeps the icon visible when its button is selected and turns dark.
    """
    return "data:image/svg+xml," + quote(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="{colour}" stroke-width="2" '
        'stroke-linecap="round" stroke-linejoin="round"><rect x="3" y="3" width="18" height="18" rx="3" '
        f'fill="{fill}"/><path d="M3 8.5h18M8 14.5l3 3 5-5.5"/></svg>'
    )


class _AppOnDemand:
    def __get__(self, *_: object) -> list[dict[str, Any]]:
        try:
            from airflow_dq_provider.web.app import create_app
        except ImportError:
            # The pages import Airflow's internal modules, which a new Airflow release may move. The API server must
            # still start then, so the error is only logged and the pages are left out.
            logging.getLogger(__name__).exception("The %s pages cannot be loaded.", PAGES_TITLE)
            return []
        return [{"name": PAGES_TITLE, "app": create_app(), "url_prefix": PAGES_PATH}]


class DQPlugin(AirflowPlugin):
    name = "data_quality"
    fastapi_apps: Any = _AppOnDemand()
    external_views = [  # noqa: RUF012
        {
            "name": PAGES_TITLE,
            "href": f"{urlsplit(conf.get('api', 'base_url', fallback='')).path.rstrip('/')}{PAGES_PATH}/",
            "destination": "nav",
            "url_route": "data-quality",
            "nav_top_level": True,
            "icon": _icon("#3f5b88", "#dce7f5"),
            "icon_dark_mode": _icon("#c1d5ec", "none"),
        }
    ]
