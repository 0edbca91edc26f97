"""Typing texts to an agent, one after another, so that each is read whole and once or is known to be lost.

A text waits until the agent listens. It then goes in pieces that the kernel can hold, each once the last has been
read, and its Enter goes last and alone. So when the agent discards its input, it is known what that cost.
"""

import re
import time
from collections import deque

from busref.agentbus.session.terminal import Terminal
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.session import editors, protocol

MAX_WAITING_BYTES = 4 * 1024 * 1024
PIECE_BYTES = 4000
REMEMBERED_KEYS, REMEMBERED_LOSSES = 1024, 32

# In seconds.
DEAF = 30.0
"""An order is given up if the agent has never read anything, and leaves it for this long."""
BUSY = 3.0
"""An agent that has read before, and leaves a text for this long, is at work."""
SETTLE, FIRST_SETTLE, LONGEST_SETTLE = 0.2, 1.0, 2.0
"""The quiet that an editor gets: it may be waiting for an answer, or take a quick Enter for part of a paste."""
UNSEEN, UNSEEN_AT_FIRST = 3.0, 15.0
"""An agent may poll for keys, and so never be seen to wait for them."""
UNTOUCHED = 0.2

_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class Text:
    def __init__(self, keys: bytes, key: str | None) -> None:
        self.keys, self.key = keys, key
        self.is_keys = bool(_CONTROL.search(keys))
        """Such as Ctrl-C or an arrow, which are neither held back nor pasted."""
        self.start_over()

    def start_over(self) -> None:
        self.enter = self.keys[-1:] if self.keys[-1:] in b"\r\n" else b""
        self.body = self.keys.removesuffix(self.enter)
        self.pieces = 0
        """How many have been typed. `body` and `enter` are what has not."""
        self.piece = b""
        """The last, until it has been read."""
        self.lies_untouched = False


class Typist:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._texts: deque[Text] = deque()
        self._taken: deque[str] = deque(maxlen=REMEMBERED_KEYS)
        self._losses: deque[tuple[str, str]] = deque(maxlen=REMEMBERED_LOSSES)
        self._has_read = False
        self._moved_at = self._look_at = 0.0
        self._listening_since: float | None = None
        self.last_loss: str | None = None
        """Why a text was lost, if one was since the last was taken."""

    def take(self, keys: bytes, key: str | None, *, first: bool = False) -> None:
        """All of the keys or none, and for each `key` only once. The `first` has nobody to be refused to."""
        if key in self._taken:
            return
        waiting = [text.body + text.enter for text in self._texts]
        if (size := sum(map(len, waiting))) + len(keys) > MAX_WAITING_BYTES:
            raise _refusal(f"the agent has yet to read {size} bytes of earlier input")
        # The fate of a text with a key can be asked for, so the agent gets its chance to leave line mode.
        if not (key or first) and (why := self._terminal.would_cut(keys, b"".join(waiting))):
            raise _refusal(why)
        self.remember(key)
        self.last_loss = None
        self._texts.append(Text(keys, key))
        if len(self._texts) == 1:
            self._moved()
            self.work()

    def remember(self, key: str | None) -> None:
        self._taken.extend(filter(None, [key]))

    def undelivered(self) -> Record:
        busy = self._has_read and time.monotonic() - self._moved_at > BUSY
        state = protocol.QUEUED if busy else protocol.WAITING
        lost = {key: {"state": protocol.LOST, "reason": why} for key, why in self._losses}
        return lost | {text.key: {"state": state} for text in self._texts if text.key}

    def drop(self, why: str) -> None:
        """Give up all that is unread. An agent that has read a text up to its Enter has it whole."""
        if self._texts and self._is_read_up_to_enter(self._texts[0]):
            self._texts.popleft()
        while self._texts:
            self._lose(why)

    def _is_read_up_to_enter(self, text: Text) -> bool:
        if not text.pieces or text.body:
            return False
        return text.piece in (b"", b"\r", b"\n") or not (
            self._terminal.unread() or self._terminal.was_flushed
        )

    @property
    def wake_at(self) -> float | None:
        """No event tells that a program has read, or has begun to listen, so it is looked for ever less often."""
        return self._look_at if self._texts else None

    def work(self) -> None:
        if self._texts and time.monotonic() >= self._look_at:
            self._advance(self._texts[0])
            self._look_at = time.monotonic() + min(max(self._stood_for() / 4, 0.0003), 0.1)
        # An answer in the middle of a text would be taken for a part of it.
        if not (self._texts and self._texts[0].pieces and self._texts[0].body):
            self._terminal.answer()

    def _advance(self, text: Text) -> None:
        why = self._follow(text) if text.piece else None
        if not (why or text.piece):
            if not (text.body or text.enter):
                self._texts.popleft()
                self._moved()
            elif self._may_type(text) and not (why := self._terminal.would_cut(text.body)):
                self._type(text)
        if text.key and not self._has_read and self._stood_for() > DEAF:
            self._terminal.discard()
            why = f"the agent read nothing from its terminal in {DEAF:g} s"
        if why:
            self._lose(why)

    def _follow(self, text: Text) -> str | None:
        """See what has become of the last piece, and say why if that loses the text."""
        terminal = self._terminal
        unread = terminal.unread()
        terminal.receive()  # if it was a flush that emptied the queue, this learns of it
        if not terminal.was_flushed:
            # In line mode, the kernel counts only finished lines.
            readable = (
                re.sub(rb"(?<![^\r\n])[^\r\n]*\Z", b"", text.piece) if terminal.edits_lines else text.piece
            )
            self._has_read |= unread < len(readable)
            text.lies_untouched = unread >= len(readable) and self._stood_for() > UNTOUCHED
            if unread:
                return None
        elif text.pieces == 1 and text.lies_untouched and not text.is_keys:
            text.start_over()
        elif not (text.is_keys or len(text.piece) == 1):  # a program that listens for one key gets it
            return "the agent discarded its input while this was being typed, and may have read a part"
        text.piece = b""
        self._moved()
        return None

    def _may_type(self, text: Text) -> bool:
        terminal = self._terminal
        if text.is_keys or (text.pieces and (text.body or not terminal.has_editor)):
            return True
        listens = terminal.listens()
        terminal.receive()  # all that it printed before it began to listen
        if terminal.emulator.answers or terminal.unread():
            return False
        if not (listens or self._stood_for() >= self._patience(text, hidden=listens is None)):
            return False
        if not terminal.has_editor:
            return True
        now = time.monotonic()
        since = self._listening_since = self._listening_since or now
        # Once it is up, an editor may well keep drawing while it listens.
        stirred_at = terminal.answered_at if self._has_read else terminal.printed_at
        settle = SETTLE if self._has_read or terminal.emulator.takes_pastes else FIRST_SETTLE
        return now - max(since, stirred_at) >= settle or now - since >= LONGEST_SETTLE

    def _patience(self, text: Text, *, hidden: bool) -> float:
        """How long a text waits for an agent that is not seen to listen."""
        if hidden:
            return 0 if self._has_read or not self._terminal.echoes else UNSEEN
        if not self._terminal.echoes:
            return UNSEEN
        if not self._has_read:
            return UNSEEN_AT_FIRST
        return float("inf") if text.key else UNSEEN  # what is typed ahead cannot be pasted

    def _type(self, text: Text) -> None:
        terminal = self._terminal
        is_one_key = len(text.body) <= 1
        if not text.pieces and terminal.emulator.takes_pastes and not (text.is_keys or is_one_key):
            text.body = editors.PASTE_START.encode() + text.body + editors.PASTE_END.encode()
            text.enter = text.enter and b"\r"  # to an editor, a line feed is another key
        if text.body:
            text.piece, text.body = text.body[:PIECE_BYTES], text.body[PIECE_BYTES:]
        else:
            text.piece, text.enter = text.enter, b""
        text.pieces += 1
        terminal.type(text.piece)
        self._moved()

    def _lose(self, why: str) -> None:
        if key := self._texts.popleft().key:
            self._losses.append((key, why))
        self.last_loss = why
        self._moved()

    def _moved(self) -> None:
        self._moved_at, self._look_at, self._listening_since = time.monotonic(), 0.0, None

    def _stood_for(self) -> float:
        return time.monotonic() - self._moved_at


def _refusal(why: str) -> Failure:
    return Failure("SESSION_WRITE_FAILED", why, recoverable=True)
