"""Looks for the usual mistakes in an environment that the user gave."""

import dataclasses

from gfxgate.machine.mistakes import Installation
from gfxgate.pipeline import device
from gfxgate.request import Request

# A torch that hangs at import has already cost one probe's whole time limit.
_MOST_SECONDS = 60


def installation(request: Request, *, sees_gpu: bool) -> Installation:
    """This imports torch once more, so it is for use after something has gone wrong."""
    environment, family = request.environment()
    prober = device.prober_for(request, environment, family)
    prober = dataclasses.replace(prober, timeout=min(prober.timeout, _MOST_SECONDS))
    return Installation(request.catalog, environment.python, prober.installed(), family, sees_gpu)
