"""The reference's choice of an executable. None stands for a key that an entry lacks."""

from busref.agentbus.session.choices import choose
from busspec.agentbus.records import Record


def _entry(**given: object) -> Record:
    return {key: value for key, value in given.items() if value is not None}


def command_from_the_first_source(project: str | None, user: str | None, default: str | None) -> bool:
    """The command is the project's, or else the user's, or else the adapter's, and its source is named.

    pre: len(project or "") <= 3 and len(user or "") <= 3
    post: _
    """
    choice = choose(_entry(command=project), _entry(command=user), default)
    if project is not None:
        return choice.source == "project" and choice.command == project.strip()
    if user is not None:
        return choice.source == "user" and choice.command == user.strip()
    return choice.source == "adapter-default" and choice.command is default


def arguments_from_the_first_source(
    project: list[str] | None, user: list[str] | None, project_has_command: bool, user_has_command: bool
) -> bool:
    """The arguments are the project's, even an empty list, or else the user's, whoever gives the command.

    post: _
    """
    choice = choose(
        _entry(args=project, command="ours" if project_has_command else None),
        _entry(args=user, command="theirs" if user_has_command else None),
        "default",
    )
    if project is None and user is None:
        return choice.args == []
    return choice.args is (user if project is None else project)
