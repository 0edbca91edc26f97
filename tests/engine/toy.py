"""A whole profile in miniature, for the tests of the engine: a stock of tokens that can be put in and taken out."""

from collections.abc import Mapping
from typing import NamedTuple

from buscheck.engine.machine import Machine, in_turn, in_turn_of, move
from buscheck.engine.trial import Driver, NotApplicable
from buscheck.targets.base import Link, Target
from buscheck.targets.connection import Connection
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Holds, Stays
from busspec.rules import must

# The spec.

ADDS = must("device.toy.adds", "A put adds its tokens to its shelf.", "the tests")
TAKES = must("device.toy.takes", "A take empties its shelf, and says how many it held.", "the tests")
KEPT = must("device.toy.kept", "The other shelves stay as they were.", "the tests")


class Stock(NamedTuple):
    shelves: Mapping[str, int]


class Put(NamedTuple):
    shelf: str = "a"
    count_: int = 1


class Take(NamedTuple):
    pick: int = 0


def put(stock, ask, reply):
    yield Becomes(ADDS, ("shelves", ask.shelf), [stock.shelves.get(ask.shelf, 0) + ask.count_])
    yield IF_ALL_HELD
    yield Stays(KEPT, ("shelves",), "the other shelves as they were")


def take(stock, shelf, reply):
    yield Holds(TAKES, reply["taken"] == stock.shelves[shelf], f"{stock.shelves[shelf]} tokens")
    yield Becomes(TAKES, ("shelves", shelf), [None], "an empty shelf")
    yield IF_ALL_HELD
    yield Stays(KEPT, ("shelves",), "the other shelves as they were")


# The suite.


class ToyDriver(Driver):
    name = "device.toy"

    def start(self):
        super().start()
        self.state = Stock({})

    def put(self, step):
        self.trial.say(f"put {step.count_} on {step.shelf}")
        self._request(put, step, shelf=step.shelf, count=step.count_)

    def take(self, step):
        if not (shelves := sorted(self.state.shelves)):
            raise NotApplicable
        shelf = shelves[step.pick % len(shelves)]
        self.trial.say(f"take from {shelf}")
        self._request(take, shelf, shelf=shelf)

    def _request(self, verb, ask, **fields):
        before, reply = self.state, self.trial.call(verb.__name__, fields)
        self.state = Stock(reply["shelves"])
        self.trial.judge(verb(before, ask, reply), before, self.state, reply.__str__)

    steps = {Put: put, Take: take}  # noqa: RUF012


class ToyMachine(Machine):
    driver = ToyDriver
    length = 12

    @move(share=3, shelf=in_turn(*"abcdef"), count=in_turn(1, 2, 255, 256))
    def put(self, shelf, count):
        self.perform(Put(shelf, count))

    @move(when=lambda stock: stock.shelves, pick=in_turn_of(lambda stock: range(len(stock.shelves))))
    def take(self, pick):
        self.perform(Take(pick))


# An implementation.


class ToyLink(Link):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.shelves = fault, {}

    def call(self, op, fields, timeout):
        reply = {"ok": True, "name": "toy", "version": "1", "profiles": ["device"]}
        if op == "open":
            self.shelves = {}
        elif op == "put":
            self.shelves[fields["shelf"]] = self.shelves.get(fields["shelf"], 0) + fields["count"]
        elif op == "take":
            reply["taken"] = self.shelves.pop(fields["shelf"])
        self.fault(op, self.shelves, reply)
        return Reply({**reply, "shelves": dict(self.shelves)})

    def exchange(self, request, timeout):
        raise NotImplementedError

    def close(self):
        pass


def connect(fault=lambda op, shelves, reply: None):
    class Toy(Target):
        def connect(self, prefix=()):
            return ToyLink(fault)

    return Connection(Toy("", {}), 5)
