"""The exceptions that the lab raises."""


class LabError(Exception):
    """The lab cannot do what was asked: a guest is down, or a command in it failed."""


class Timeout(LabError):
    """A condition did not come true by its deadline."""
