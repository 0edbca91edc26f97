"""Faults in an `open` that is cut short."""

from busref.agentbus.session import files, manager, sockets
from busspec.agentbus import records
from busspec.agentbus.session import record
from tests.planting import put, serve, wrap


def saving_in_place(store, session):
    with open(store.path(record.path(session["id"])), "wb") as file:
        file.write(records.pretty(session))


def trusting_a_start(healthy, store, executable, prefer):
    starting = [each for each in manager._readable(store) if each["state"] == record.STARTING]
    return starting or healthy(store, executable, prefer)


FAULTS = {
    "session.crash.open": {
        "a_session_written_in_place": put(files, "save", saving_in_place),
        "a_start_believed": wrap(manager, "_healthy", trusting_a_start),
    },
    "session.crash.socket": {"a_socket_left_behind": put(sockets, "remove", lambda *_, **__: None)},
}

__getattr__ = serve(FAULTS)
