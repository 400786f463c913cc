"""The ways in which a step ends early."""

from engine.errors import FlowError


class StepFailure(FlowError):
    """The step failed. Others go on."""


class Cancelled(BaseException):
    """The run is being stopped. Like KeyboardInterrupt, it passes `except Exception`."""
