"""The program that stands in for a vendor's agent. `fake_agent` installs it and describes what it can do.

It runs with the standard library alone, and tells the suite what it sees through a log, not the terminal.
Checks start hundreds of these, and importing `json`, `re` or `signal` would double the cost of each. So it talks
to the suite, which is the same Python, in `marshal`.
"""

import codecs
import marshal
import os
import select
import sys
import termios
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # the same functions, without the enums

HANDOVER = r"Task ID: (?P<task>\S+)\s+Round: (?P<round>\d+)\s"
ENTRY = r"((?>(?:\x1b\[200~.*?\x1b\[201~|(?!\x1b\[200~)[^\r\n])*))[\r\n]"


class Program:
    def __init__(self, home: str, name: str, args: list[str]) -> None:
        self.home, self.name, self.args = home, name, args
        self.values = {"task": "", "round": "", "commit": ""}
        self.unmatched = ""
        self.listening = True
        self.draft: str | None = None
        """Once it is an editor: the keys since the last Enter."""
        self.interrupted: list[dict[str, object]] | None = None

    def log(self, event: str, **facts: object) -> None:
        with open(f"{self.home}/log", "ab", buffering=0) as log:
            log.write(marshal.dumps({"event": event, "pid": os.getpid(), **facts}))

    def react(self, occasion: str) -> None:
        with open(f"{self.home}/script", "rb") as script:
            actions = marshal.load(script)[occasion]
        self.perform(
            self.interrupted if occasion == "interrupt" and self.interrupted is not None else actions
        )

    def perform(self, actions: list[dict[str, object]]) -> None:
        for action in actions:
            getattr(self, f"do_{action['do']}")(
                **{key: value for key, value in action.items() if key != "do"}
            )

    def run(self) -> None:
        os.mkfifo(f"{self.home}/{os.getpid()}.orders")
        orders = os.open(f"{self.home}/{os.getpid()}.orders", os.O_RDWR)
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        signal.signal(signal.SIGINT, lambda *_: None)
        self.log(
            "start",
            name=self.name,
            parent=os.getppid(),
            args=self.args,
            cwd=os.getcwd(),
            terminal=os.isatty(0) and os.isatty(1),
            half_terminal=os.isatty(0) != os.isatty(1),
        )
        self.react("start")
        self.hear("\n".join(self.args) + "\n")
        decoder, unread = codecs.getincrementaldecoder("utf-8")("replace"), b""
        while os.path.isdir(self.home):
            ready = select.select([signals, orders, *[0] * self.listening], [], [], 0.5)[0]
            if signals in ready and signal.SIGINT in os.read(signals, 64):
                self.interrupt()
            elif 0 in ready:
                self.take(decoder.decode(self.read_input()))
            elif orders in ready:
                *lines, unread = (unread + os.read(orders, 1 << 16)).split(b"\n")
                for line in lines:
                    self.perform(marshal.loads(bytes.fromhex(line.decode())))
                    self.log("done")

    def read_input(self) -> bytes:
        try:
            data = os.read(0, 1 << 16)
        except OSError:
            data = b""
        if not data and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            os._exit(0)
        self.listening = bool(data)
        return data

    def take(self, text: str) -> None:
        self.log("input", text=text.replace("\x03", ""))
        if "\x03" in text:  # over pipes, no terminal turns it into a signal
            self.interrupt()
        if self.draft is not None:
            self.edit(self.draft + text)
        self.hear(text)

    def edit(self, keys: str) -> None:
        import re

        while entry := re.match(ENTRY, keys, re.DOTALL):
            self.log("entry", text=entry[1])
            keys = keys[entry.end() :]
        self.draft = keys

    def interrupt(self) -> None:
        self.log("interrupt")
        self.react("interrupt")

    def hear(self, text: str) -> None:
        self.unmatched = self.unmatched[-1000:] + text
        if "Task ID: " not in self.unmatched:
            return
        import re

        while found := re.search(HANDOVER, self.unmatched):
            self.unmatched = self.unmatched[found.end() :]
            self.values |= found.groupdict()
            self.log("handover", **found.groupdict())
            self.react("handover")

    def fill(self, text: str) -> str:
        for name, value in self.values.items():
            text = text.replace(f"{{{name}}}", value)
        return text

    def do_print(self, text: str, times: int = 1, first: int = 0) -> None:
        sys.stdout.buffer.write("".join(text.replace("{n}", str(first + n)) for n in range(times)).encode())
        sys.stdout.buffer.flush()

    def do_print_bytes(self, hex: str) -> None:
        os.write(1, bytes.fromhex(hex))

    def do_drip(self, text: str) -> None:
        for byte in text.encode():
            os.write(1, bytes([byte]))
            time.sleep(0.002)

    def do_exit(self, code: int = 0) -> None:
        os._exit(code)

    def do_die(self, of: str = "SIGKILL") -> None:
        if of != "SIGKILL":
            signal.signal(getattr(signal, of), signal.SIG_DFL)
        os.kill(os.getpid(), getattr(signal, of))

    def do_on_interrupt(self, actions: list[dict[str, object]]) -> None:
        self.interrupted = actions

    def do_resist(self) -> None:
        self.interrupted = []
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)

    def do_fork(self, job: bool = False) -> None:
        """The child stays until the trial ends."""
        resisting, told = os.pipe()
        if child := os.fork():
            os.read(resisting, 1)
            self.log("child", child=child)
            return
        self.do_resist()
        if job:
            os.setpgid(0, 0)
        os.write(told, b".")
        while os.path.exists(f"{self.home}/script"):
            time.sleep(0.02)
        os._exit(0)

    def do_no_echo(self) -> None:
        if os.isatty(0):
            modes = termios.tcgetattr(0)
            modes[3] &= ~termios.ECHO
            termios.tcsetattr(0, termios.TCSANOW, modes)

    def do_edit_lines(self) -> None:
        if os.isatty(0):
            modes = termios.tcgetattr(0)
            modes[3] |= termios.ICANON
            termios.tcsetattr(0, termios.TCSANOW, modes)

    def do_raw(self, after: float = 0) -> None:
        """It is busy until it has been typed to, or `after` seconds. Waiting on its input would be listening."""
        until = time.monotonic() + after
        while os.isatty(0) and time.monotonic() < until and not select.select([0], [], [], 0)[0]:
            time.sleep(0.02)
        if os.isatty(0):
            modes = termios.tcgetattr(0)
            modes[0] &= ~termios.ICRNL
            modes[3] &= ~(termios.ICANON | termios.ECHO)
            termios.tcsetattr(0, termios.TCSAFLUSH, modes)
        self.draft = ""
        self.log("raw")

    def do_measure(self) -> None:
        self.log("size", size=list(os.get_terminal_size(0)) if os.isatty(0) else None)

    def do_commit(self, path: str = "work.txt", text: str = "{task} round {round}\n") -> None:
        with open(self.fill(path), "a") as file:
            file.write(self.fill(text))
        _git("add", "--", self.fill(path))
        _git("commit", "--quiet", "--no-verify", "--allow-empty", "--message", self.fill("Implement {task}"))
        self.values["commit"] = _git("rev-parse", "HEAD")
        self.log("commit", commit=self.values["commit"])

    def do_send(self, sender: str, to: str, **given: str) -> None:
        now = time.time_ns() // 1_000_000
        created = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now // 1000)) + f".{now % 1000:03}Z"
        header = {"id": os.urandom(16).hex(), "from": sender, "to": to, "type": "IMPLEMENTATION_DONE"}
        header |= {"created_at": created, "related_commit": "{commit}"}
        header |= {"dedupe_key": "task:{task}:round:{round}:done", "subject": '"Implemented {task}"', **given}
        body = header.pop("body", "Task ID: {task}\n\nRound: {round}\n\nCommit: {commit}\n\nThe tests pass.")
        name = f"{''.join(filter(str.isdigit, created))}-{header['type']}-{header['id'][:12]}.md"
        lines = "".join(f"{key}: {value}\n" for key, value in header.items())
        with open(f".agent-bus/tmp/{name}", "w", encoding="utf-8") as draft:
            draft.write(self.fill(f"---\n{lines}---\n{body}\n"))
        os.rename(f".agent-bus/tmp/{name}", f".agent-bus/inbox/{to}/new/{name}")
        self.log("sent", name=name, id=header["id"])


def _git(*arguments: str) -> str:
    import subprocess  # most runs never commit, and start sooner without it

    environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=Fake agent", "-c", "user.email=agent@example.invalid", *arguments]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout.strip()


if __name__ == "__main__":
    if sys.argv[3:] in (["--version"], ["--help"]):
        print("fake agent 1.0")
    else:
        Program(sys.argv[1], sys.argv[2], sys.argv[3:]).run()
