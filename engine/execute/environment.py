"""The clean environment in which a step starts."""

import os
from functools import cache

from engine import host

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")
_PASSED_ON = (
    *_PROXIES,
    *(name.upper() for name in _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "PIP_CERT", "SSH_AUTH_SOCK", "SSH_AGENT_PID"),
)


@cache
def base_variables() -> dict[str, str]:
    import getpass

    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
        "USER": user,
        # Or every bash would look the user up, to find it.
        "SHELL": host.bash(),
        "LANG": "C.UTF-8",
        "LC_ALL": "C.UTF-8",
        # Importing from another step's output must not write into it.
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def in_callers_order(folders: list[str]) -> list[str]:
    """Or one tool's folder could hide another tool, and a step run a program that is not in its key."""
    callers = [os.path.abspath(folder) for folder in os.get_exec_path()] if len(folders) > 1 else []
    return sorted(folders, key=lambda folder: callers.index(folder) if folder in callers else -1)
