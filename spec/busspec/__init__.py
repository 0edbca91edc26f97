"""The executable specification of two agent message buses.

`agentbus` is the `.agent-bus` coordination runtime and `aotx` is the device bus with its disk drain. They
share only the modules beside this one; read `rules`, `model` and `harness` first. Nothing here touches a file,
a clock or a random source: times, names and bytes come in as arguments.
"""

VERSION = "0.2.0"

NOT_ON_WINDOWS = (
    "this needs POSIX; on Windows, run it in WSL: https://learn.microsoft.com/windows/wsl/install"
)
