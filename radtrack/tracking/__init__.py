"""Everything that touches MLflow."""

import os

# MLflow reads this when it is imported. A user who wants telemetry sets it to false.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
