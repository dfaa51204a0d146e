"""One check of the device, for all the suites of a command."""

from collections.abc import Sequence
from dataclasses import replace

from gfxgate.catalog import Family, Suite
from gfxgate.install.environment import Environment
from gfxgate.pipeline import device
from gfxgate.pipeline.device import Machine
from gfxgate.request import Request


class DeviceCheck:
    def __init__(self, suites: Sequence[Suite]) -> None:
        # Any suite but smoke asks for the basic checks, and none may block one that needs less.
        self._suite = min(suites, key=lambda suite: (suite.gpus, suite.is_smoke))
        self.machine: Machine | None = None
        """Set once the check has passed."""

    def describe(
        self, request: Request, environment: Environment, family: Family | None
    ) -> Machine:
        return self.machine or device.describe(request, environment, family)

    def with_gpus(self, machine: Machine, request: Request, environment: Environment) -> Machine:
        if not self.machine:
            checked = replace(request, suite=self._suite)
            self.machine = device.with_gpus(machine, checked, environment)
        options = request.options
        if self.machine.gpus and not (options.dry_run or options.install_only):
            device.require_enough(list(self.machine.gpus), request.suite, options)
        return self.machine
