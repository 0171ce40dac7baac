"""MLflow's server with our pages beside its own, as `mlflow server --app-name thetasx` runs it.

MLflow shows an attached page in a frame that a phone has no room for.
"""

from __future__ import annotations

import os
from typing import Any

NAME = "thetasx"
# This environment variable names the folder of the pages.
FOLDER = "THETASX_PAGES"


def create() -> Any:
    """Return MLflow's application, with our pages mounted in it."""
    from mlflow.server.fastapi_app import app
    from starlette.responses import RedirectResponse
    from starlette.routing import Mount, Route

    # Ours go first, since MLflow's last route takes every path.
    app.router.routes[:0] = [
        Route(f"/{NAME}", RedirectResponse(f"/{NAME}/")),
        Mount(f"/{NAME}", pages(os.environ[FOLDER])),
    ]
    return app


def pages(folder: str) -> Any:
    """Serve the folder's files, which no browser may keep.

    The next dashboard may have other results at the same addresses.
    """
    from starlette.staticfiles import StaticFiles

    class Uncached(StaticFiles):
        def file_response(self, *arguments: Any, **options: Any) -> Any:
            response = super().file_response(*arguments, **options)
            response.headers["Cache-Control"] = "no-store"
            return response

    return Uncached(directory=folder, html=True)
