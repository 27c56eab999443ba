import atexit
import os
import shutil
import tempfile

# The tests get a temporary Airflow home. It is set here because Airflow reads AIRFLOW_HOME when it is first imported.
os.environ["AIRFLOW_HOME"] = tempfile.mkdtemp(prefix="dq-airflow-")
atexit.register(shutil.rmtree, os.environ["AIRFLOW_HOME"], ignore_errors=True)
