"""Options of the scores that a language model judges."""

from radtrack.options.base import MachineOptions


class JudgeOptions(MachineOptions):
    pass
