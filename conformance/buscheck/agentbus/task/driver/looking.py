"""Reading the state from a project, and telling what has changed."""

from collections import defaultdict
from contextlib import suppress

from buscheck import schemas
from buscheck.agentbus.project import Project, mail_in, records_in
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.task import record
from busspec.agentbus.task.state import Message, Process, State
from busspec.harness import Reply
from busspec.refusal import Refused


def observe(project: Project, known: State) -> State:
    """What no file says is carried over from `known`."""
    files = defaultdict[str, dict[str, bytes]](dict)
    for path, data in project.files("").items():
        folder, _, name = path.partition("/")
        files[folder][name] = data
    tasks, misfits = {}, {}
    for name, data in records_in(files[record.FOLDER]).items():
        task, problem = read(data, "task/record", name if record.is_id(name) else None)
        if name not in known.damaged and (problem or record.is_id(name)):
            misfits[f"{record.FOLDER}/{name}.json"] = problem
            with suppress(Refused):  # a record that is only a little wrong can still be followed
                tasks[name] = task or record.parse(name, data)
    mail, sent = mail_in(files["inbox"]), dict(known.sent)
    old = {each.id for messages in sent.values() for each in messages}
    for key, (_, parsed) in mail.items():
        if key not in old:
            message = Message(key, parsed.get("from"), parsed.get("to"), parsed.body)
            sent[parsed.get("type")] = (*sent.get(parsed.get("type"), ()), message)
    sessions = {name: records.read(data) or {} for name, data in records_in(files["sessions"]).items()}
    runs = project.agents.runs()
    return known._replace(
        tasks=tasks,
        misfits=misfits,
        files=dict(files),
        sent=sent,
        places={key: each.path for key, each in mail.items()},
        sessions=sessions,
        sessions_opened=known.sessions_opened + len(sessions.keys() - known.sessions.keys()),
        commits=tuple(project.commits()),
        released=tuple(project.released()),
        processes={run.pid: Process(run.name, " ".join([*run.args, run.input]), run.alive) for run in runs},
    )


def read(data: bytes, schema: str, own_id: str | None = None) -> tuple[Record | None, str]:
    """A record that fits its schema, or else why it does not."""
    try:
        value = records.parse(data)
    except ValueError as error:
        return None, str(error)
    problem = schemas.problem(schema, value)
    if not problem and own_id and value["id"] != own_id:
        problem = f"its id is {value['id']}, which is not its name"
    return (None, problem) if problem else (value, "")


def told(reply: Reply | None, before: State, after: State) -> str:
    words = ["ok" if reply.ok else str(reply)] if reply else []
    for name, task in after.tasks.items():
        old = before.tasks.get(name, {})
        changed = {key: task.get(key) for key in old | task if old.get(key) != task.get(key)}
        words += [f"{name} now has {records.compact(changed).decode().strip()}"] if changed else []
    for kind, messages in after.sent.items():
        new = messages[len(before.sent.get(kind, ())) :]
        words += [
            f"it sent {kind} from {each.sender} to {each.recipient}: {each.body[:200]!r}" for each in new
        ]
    words += [
        f"{path} is now {after.places.get(key)}" for key, path in before.places.items() - after.places.items()
    ]
    words += ["it started a Session"] * (after.sessions_opened - before.sessions_opened)
    words += [
        "an agent's process has ended"
        for pid, each in before.processes.items()
        if each.alive > after.processes[pid].alive
    ]
    return "; ".join([*words, *after.released])
