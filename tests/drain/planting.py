"""Ways to plant a fault in the reference drain. Each gives a function that does the planting."""

import re

from busspec.aotx.drain import envelope, kinds, renderer
from busspec.refusal import Refused
from tests.planting import wrap


def respell(pattern, replacement):
    return wrap(envelope, "line", lambda line, *parts: re.sub(pattern, replacement, line(*parts)))


def filter_records(change):
    return wrap(
        renderer.Renderer, "render", lambda render, self, given, now: render(self, change(list(given)), now)
    )


def ignore(test):
    return filter_records(lambda given: [record for record in given if not test(record)])


def alter_message(change):
    return wrap(kinds, "unpack_message", lambda unpack, body: change(unpack(body)))


def overlook(reason, instead):
    def check(original, message):
        try:
            return original(message)
        except Refused as refusal:
            if refusal.reason != reason:
                raise
            original(message._replace(text=b"text"))
            return instead(message)

    return wrap(kinds, "check", check)
