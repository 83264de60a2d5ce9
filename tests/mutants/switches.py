"""Which bugs are switched on. scripts/mutants names them in a file beside its copy of this one."""

import os

HERE = os.path.dirname(os.path.abspath(__file__))

# scripts/mutants looks for this text in Refute's result.
CRASH_MESSAGE = "planted crash"

with open(f"{HERE}/switches.txt") as file:
    ON = frozenset(file.read().split())


def fires(name, condition=True):
    """Whether to misbehave now. It leaves a mark, since a bug that never acted tests nothing."""
    if name not in ON or not condition:
        return False
    os.close(os.open(f"{HERE}/fired/{name}", os.O_CREAT | os.O_WRONLY))
    return True


def crash_if(name, condition=True):
    if fires(name, condition):
        raise RuntimeError(CRASH_MESSAGE)
