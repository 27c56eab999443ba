import atexit
import os
import shutil
import tempfile

# Airflow reads this when it is first imported.
os.environ["AIRFLOW_HOME"] = tempfile.mkdtemp(prefix="dq-airflow-")
atexit.register(shutil.rmtree, os.environ["AIRFLOW_HOME"], ignore_errors=True)
