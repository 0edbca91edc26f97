"""The journal's harness verbs."""

from busref.agentbus.events import choices, journal, reading
from busref.agentbus.queue.verbs import open_bus
from busref.harness import Json, Setting
from busspec.agentbus.events import record
from busspec.agentbus.events.reading import DEFAULT_LIMIT, Query
from busspec.refusal import Refused


class Verbs:
    def __init__(self, setting: Setting) -> None:
        self._store = open_bus(setting).store

    def append(self, request: Json) -> Json:
        try:
            journal.write(self._store, choices.draft(request["type"], request["data"], request))
        except OSError as error:
            raise Refused("system", str(error)) from None
        return {}

    def read(self, request: Json) -> Json:
        ids = {name: request[name] for name in record.IDS if name in request}
        query = Query(
            ids, request.get("types", ()), request.get("after"), request.get("limit", DEFAULT_LIMIT)
        )
        return {"events": list(reading.read(self._store, query))}
