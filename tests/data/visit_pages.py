"""A script that opens pages of Airflow's API application as an admin and prints their text. Its arguments are pages."""

import sys

from airflow.api_fastapi.app import create_app
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from fastapi.testclient import TestClient

api = create_app("core")
token = api.state.auth_manager.generate_jwt(SimpleAuthManagerUser(username="admin", role="admin"))
client = TestClient(api, headers={"Authorization": f"Bearer {token}"})
for page in sys.argv[1:]:
    reply = client.get(f"/dq/{page}")
    assert reply.is_success, reply.text[-1500:]
    print(reply.text)
