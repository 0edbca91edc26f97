"""A fault that only a kill shows, and only to an audit."""

from busref.agentbus.events import journal
from busref.agentbus.store import Store
from busspec.agentbus.events import hooks
from busspec.agentbus.queue import layout, message
from tests.planting import serve, wrap


def tells_first(publish, store, path, data, *rest):
    if layout.is_message(path):
        journal.message_moved(store, hooks.SENT, "codex", message.parse(data))
    return publish(store, path, data, *rest)


__getattr__ = serve({"events.hook.truthful": {"tells_before_it_sends": wrap(Store, "publish", tells_first)}})
