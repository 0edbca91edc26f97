"""Whether an order has reached its agent: by being read from the terminal, or by being claimed from the inbox."""

import os
from collections.abc import Callable

from busref.agentbus.session import manager
from busref.agentbus.store import Store
from busref.agentbus.task import mail
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record
from busspec.agentbus.session import protocol
from busspec.agentbus.task.dispatch import ORDER

LOOK_MS = 250


def fate(store: Store, session: Record, key: str) -> str:
    """That of `protocol.fate`, for the order with this dedupe key. `store` is the Session's bus."""
    typed = protocol.fate(session, key)
    if typed != protocol.DELIVERED and _is_claimed(store, session["agent"], key):
        return protocol.DELIVERED
    return typed


def _is_claimed(store: Store, agent: str, key: str) -> bool:
    order = next((each for each in mail.scan(store, [agent], 0, ORDER) if each.dedupe_key == key), None)
    return bool(order and os.path.dirname(order.path) != store.path(layout.folder(agent, layout.NEW)))


def await_reading(store: Store, session: Record, key: str, is_moot: Callable[[], object]) -> Record:
    """Wait until the order is no longer `waiting`, which its Host bounds, and give the Host's last status.

    Hold no lock: agents start slowly.
    """
    while protocol.fate(session, key) == protocol.WAITING:
        try:
            session = manager.await_text(store, session["id"], key, LOOK_MS)
        except Failure:  # the caller's next look at the Session finds the same
            break
        if fate(store, session, key) != protocol.WAITING or is_moot():
            break
    return session


def loss(store: Store, session: Record | None, key: str) -> Failure | None:
    if (
        not session
        or protocol.fate(session, key) != protocol.LOST
        or _is_claimed(store, session["agent"], key)
    ):
        return None
    message = f"the order did not reach {session['agent']}: {session['undelivered'][key].get('reason')}"
    facts = {"agent": session["agent"], "sessionId": session["id"], "stage": "delivery"}
    return Failure("SESSION_WRITE_FAILED", message, recoverable=True, **facts)
