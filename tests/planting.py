"""Planting faults in the reference. A module of faults serves each as `--python MODULE:with_NAME`."""

from busref import harness


def wrap(owner, name, wrapper):
    """`wrapper` gets the original, then its arguments."""

    def plant():
        original = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **named: wrapper(original, *arguments, **named))

    return plant


def put(owner, name, value):
    return lambda: setattr(owner, name, value)


def together(*plants):
    return lambda: [plant() for plant in plants]


def serve(faults):
    """A module's `__getattr__`, for a table of plants by rule and then by name."""
    plants = {f"with_{name}": plant for named in faults.values() for name, plant in named.items()}

    def find(name):
        if name not in plants:
            raise AttributeError(name)

        def factory():
            plants[name]()
            return harness.Harness()

        return factory

    return find
