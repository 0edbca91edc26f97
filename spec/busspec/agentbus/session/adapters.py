"""An adapter turns an agent's configured arguments and a prompt into a command line.

    adapter            command    in a Session                      under `launch`      launch policy
    codex-cli          codex      ARGS -C ROOT                      ... PROMPT          one-shot
    antigravity-cli    agy        ARGS --prompt-interactive         ... PROMPT          bus-supervised
    generic-cli        (none)     ARGS                              ARGS, or PROMPT     one-shot

An argument may hold `{prompt}`, `{root}`, `{agent}` and `{lang}`. One that holds `{prompt}` carries the first
prompt, which is then not typed as well, and is left out when there is no prompt.

The launch policy concerns `launch` alone, which keeps no Session: its agent runs on the caller's terminal. After
each run that exits with 0, a supervisor watches the agent's state and its `new/` and `processing/`, claims nothing, and
starts it again when a message waits. Any other exit ends it, with no retry.
"""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from busspec.agentbus.envelope import Failure
from busspec.agentbus.session.keyboard import opening_words
from busspec.agentbus.session.state import Session, Setup
from busspec.agentbus.sources import protocol
from busspec.model import Clauses, Holds
from busspec.rules import must, should
from busspec.text import shown

EXPANDED = must(
    "session.adapter.placeholders",
    "`generic-cli` replaces `{root}`, `{agent}` and `{prompt}` in an argument with their values, or leaves"
    " out an argument that holds `{prompt}`.",
    protocol("Reference adapters"),
    follows=("session.executable.arguments",),
)
VERBATIM = should(
    "session.adapter.verbatim",
    "Braces inside a prompt are text, and are not expanded.",
    follows=("session.adapter.placeholders", "session.executable.arguments"),
)
KNOWN = should(
    "session.adapter.known", "`open` refuses an agent whose adapter does not exist, and starts nothing."
)


class Policy(StrEnum):
    ONE_SHOT = "one-shot"
    BUS_SUPERVISED = "bus-supervised"


class Activation(NamedTuple):
    """What an adapter is told about one start of an agent."""

    root: str
    agent: str
    args: list[str]
    prompt: str = ""
    language: str = "en"

    @property
    def prompt_in_arguments(self) -> bool:
        return any("{prompt}" in word for word in self.args)

    def expanded(self) -> list[str]:
        if any("{role}" in word for word in self.args):
            message = "{role} is no placeholder, since an agent may hold several roles; use {agent}"
            raise Failure("INVALID_ADAPTER_CONFIG", message, agent=self.agent, stage="adapter")
        values = {"prompt": self.prompt, "root": self.root, "agent": self.agent, "lang": self.language}
        return [
            re.sub(r"\{(prompt|root|agent|lang)\}", lambda found: values[found[1]], word)
            for word in self.args
            if self.prompt or "{prompt}" not in word
        ]


def filled_in(setup: Setup, prompt: str, session: Session) -> Clauses:
    """The placeholders in a new process's arguments."""
    process = session.process
    for word in setup.args:
        if "{prompt}" in word and _is_left_out(word, prompt, process.args):
            continue  # the documents let a Session do without an argument that is meant for one run
        if "{prompt}" in word and "{" in prompt:
            expected = word.replace("{prompt}", prompt)
            yield Holds(VERBATIM, expected in process.args, shown(expected), shown(process.args))
        elif "{" in word:
            for expected in Activation(process.cwd, session.agent, [word], prompt).expanded():
                yield Holds(EXPANDED, expected in process.args, shown(expected), shown(process.args))


def _is_left_out(word: str, prompt: str, arguments: Sequence[str]) -> bool:
    traces = ("{prompt}", word.partition("{")[0], opening_words(prompt))
    return not any(trace and trace in each for trace in traces for each in arguments)


class Adapter:
    """`generic-cli`, and the base of every other adapter."""

    default_command: str | None = None
    policy = Policy.ONE_SHOT

    def session_arguments(self, activation: Activation) -> list[str]:
        """The arguments of a process that stays to converse."""
        return activation.expanded()

    def takes_prompt(self, activation: Activation) -> bool:
        """Whether those arguments carry the prompt. If not, it is typed."""
        return activation.prompt_in_arguments

    def launch_arguments(self, activation: Activation) -> list[str]:
        """The arguments of a process that is given one prompt."""
        prompt = [] if self.takes_prompt(activation) else [_operand(activation.prompt)]
        return [*self.session_arguments(activation), *prompt]

    def resume_prompt(self, activation: Activation) -> str:
        """The prompt of each supervised start after the first."""
        return (
            f"You are the agent {activation.agent} on the bus in {activation.root}/.agent-bus."
            " Messages are waiting for you. Finish any that you have claimed, then claim the rest."
        )


class Codex(Adapter):
    default_command = "codex"

    def session_arguments(self, activation: Activation) -> list[str]:
        return [*activation.expanded(), "-C", activation.root]


class Antigravity(Adapter):
    default_command = "agy"
    policy = Policy.BUS_SUPERVISED

    def session_arguments(self, activation: Activation) -> list[str]:
        words = activation.expanded()
        return words if "--prompt-interactive" in words else [*words, "--prompt-interactive"]


BUILT_IN: dict[str, type[Adapter]] = {
    "codex-cli": Codex,
    "antigravity-cli": Antigravity,
    "generic-cli": Adapter,
}


def _operand(prompt: str) -> str:
    """A prompt that opens with a Markdown list would be read as a flag."""
    return f" {prompt}" if prompt.startswith("-") else prompt
