"""Pods that run this machine's Python, Node and JVM, since the cluster reaches no registry."""

import os
from pathlib import Path
from typing import Any

# `crates/testbed/install-programs` puts the functions and the leaking services here.
PROGRAMS = os.environ.get("TESTBED_PROGRAMS", "")
ENVIRONMENT = {"PATH": "/app/python/bin:/usr/bin:/usr/sbin:/bin", "PYTHONPATH": "/app/python"}
PATHS = {
    "/usr": "/usr",
    "/lib": "/usr/lib",
    "/lib64": "/usr/lib64",
    "/etc/passwd": "/etc/passwd",
    "/etc/group": "/etc/group",
    **{str(path): str(path) for path in Path("/etc").glob("java-*")},
}


def container(name: str, command: list[str], environment: dict[str, Any]) -> Any:
    """It needs `volumes` in its pod."""
    variables = (ENVIRONMENT | environment).items()
    return {
        "name": name,
        "image": "local.test/testbed:local",
        "imagePullPolicy": "Never",
        "workingDir": "/app",
        "command": command,
        "env": [{"name": key, "value": str(value)} for key, value in variables],
        "volumeMounts": [
            {"name": f"host-{index}", "mountPath": inside, "readOnly": True}
            for index, inside in enumerate(["/app", *PATHS])
        ],
    }


def volumes(installed: str) -> list[Any]:
    """The folder `installed` becomes /app."""
    paths = enumerate([installed, *PATHS.values()])
    return [{"name": f"host-{index}", "hostPath": {"path": path}} for index, path in paths]
