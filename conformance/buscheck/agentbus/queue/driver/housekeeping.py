"""The requests that move no message: `init`, `agent-add`, `state`, `status` and `clean`, and a restart."""

import os
import subprocess

from buscheck.agentbus import workspace
from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.queue import layout, lifetime, reading, registry, states
from busspec.text import shown


def create(driver: BusDriver) -> None:
    """`init` where there is no bus. If that fails, the suite makes one, so that the other rules are still judged."""
    driver.state, driver.planted, made = reading.NO_BUS, {}, False
    try:
        _, reply, _ = driver.request("init", {})
        driver.judge(lifetime.first_init(reply))
        made = not driver.broken
    finally:
        if not made:
            driver.plant_bus()
            driver.observe()


def init(driver: BusDriver, step: lifetime.Init) -> None:
    driver.trial.say("init")
    _, reply, _ = driver.request("init", {})
    try:
        ignored = bool(workspace.git(driver.repository, "check-ignore", f"{layout.BUS}/{layout.CONFIG}"))
    except subprocess.CalledProcessError:
        ignored = False
    driver.judge(lifetime.init(reply, git_ignores_it=ignored))


def agent_add(driver: BusDriver, step: registry.AgentAdd) -> None:
    usual = ("adapter", registry.AgentAdd("").adapter)
    given = (f", {name} {shown(value)}" for name, value in step.settings.items() if (name, value) != usual)
    driver.trial.say(f"agent-add {shown(step.agent, 90)}{''.join(given)}")
    bus, reply, _ = driver.request("agent-add", {"agent": step.agent, **step.settings})
    driver.judge(registry.agent_add(bus, step, reply))


def set_state(driver: BusDriver, step: states.State) -> None:
    details = f", details {shown(step.details)}" if step.details else ""
    driver.trial.say(f"set the state of {step.agent} to {step.state}{details}")
    bus, reply, now = driver.request("state", step._asdict())
    driver.judge(states.set_state(bus, step, reply, now))


def status(driver: BusDriver, step: states.Status) -> None:
    driver.trial.say("status")
    bus, reply, _ = driver.request("status", {}, may_break=states.has_damage(driver.state))
    driver.judge(states.status(bus, reply))


def restart(driver: BusDriver, step: lifetime.Restart) -> None:
    driver.trial.say("kill the target, start it again, and ask for status")
    driver.trial.restart()
    if driver.offset_ms:
        driver.trial.call("clock", {"offset_ms": driver.offset_ms})
    bus, reply, _ = driver.request("status", {}, may_break=states.has_damage(driver.state))
    driver.judge(lifetime.restart(bus, reply))


def clean(driver: BusDriver, step: lifetime.Clean) -> None:
    def around_the_bus() -> set[str]:
        return set(workspace.snapshot(driver.trial.root, (f"{driver.repository.name}/{layout.BUS}",)).files)

    first = "damage config.json, then " if step.damaged else ""
    driver.trial.say(f"{first}clean, confirming with {shown(step.confirm)}")
    if not step.is_confirmed:
        documents = [f"{each}/notes.txt" for each in ("specs", "reviews", "evidence", "releases")]
        for path in documents:
            driver.plant_file(path, b"an agent's own file\n")
        bus, reply, _ = driver.request("clean", {"confirm": step.confirm})
        lost = [path for path in (*bus.files, *documents) if not os.path.lexists(driver.path(path))]
        driver.judge(lifetime.clean(bus, step, reply, lost=lost))
        return
    if step.damaged:
        driver.plant_file(layout.CONFIG, b"{")
        driver.observe()
    (driver.repository / f"{layout.BUS}.txt").write_text("the user's own file\n")
    around = around_the_bus()
    bus, reply, _ = driver.request("clean", {"confirm": step.confirm}, may_break=step.damaged)
    is_there, lost = driver.directory.exists(), sorted(around - around_the_bus())
    driver.hold(lifetime.clean(bus, step, reply, is_there=is_there, lost=lost), driver.state)
    if not is_there:
        create(driver)


STEPS = performed_by(init, agent_add, set_state, status, restart, clean)
