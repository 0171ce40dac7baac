"""MLflow's server with our pages beside its own, as `mlflow server --app-name thetasx` runs it.

MLflow shows an attached page in a frame that a phone has no room for.
"""

from __future__ import annotations

import os
from typing import Any

NAME = "thetasx"
# The variable that names the folder of the pages.
FOLDER = "THETASX_PAGES"


def create() -> Any:
    from mlflow.server.fastapi_app import app
    from starlette.routing import Mount
    from starlette.staticfiles import StaticFiles

    # First, since MLflow's last route takes every path.
    app.router.routes.insert(0, Mount(f"/{NAME}", StaticFiles(directory=os.environ[FOLDER])))
    return app
