"""Real programs with slow input, which end as they will. Nothing is drawn with an eye on the end.

The families, and which of them are held out, were fixed before any model was trained.
"""

import math
import random
from typing import Any

FEED = "tailfit-testbed feed"
INSERT = f"{FEED} --form \"replace into t values (KEY, 'TEXT');\""
TABLE = "pragma synchronous = off; pragma journal_mode = off; create table t (k primary key, v);"
# Each is a shell command. It has the drawn figures in its environment.
FAMILIES = {
    "sort": f"{FEED} | sort --buffer-size 1G",
    "awk": f"{FEED} | mawk '{{ seen[$1] = $2 }}'",
    "perl": f"{FEED} | perl -ne '($key, $text) = split; $index{{$key}} = $text'",
    "jq": f"""{FEED} --form '{{"id": KEY, "body": "TEXT"}}' | jq --slurp length""",
    "sqlite-memory": f"(echo '{TABLE}'; {INSERT}) | sqlite3 -bail :memory:",
    "sqlite-file": f"(echo '{TABLE}'; {INSERT}) | sqlite3 -bail /disk/db",
    "redis": "redis-server --save '' --maxmemory ${CACHE}mb --maxmemory-policy allkeys-lru & "
    f"sleep 3; {FEED} --form 'set KEY TEXT' | redis-cli --pipe --pipe-timeout 0",
    "memcached": "mkdir -p /etc; echo root:x:0:0::/: > /etc/passwd; "
    "memcached -u root -t 1 -m $CACHE & sleep 3; "
    f"{FEED} --form $'set KEY 0 0 992 noreply\\r\\nTEXT\\r' > /dev/tcp/127.0.0.1/11211",
    "zstd": f"{FEED} | zstd -1 --single-thread --long=$WINDOW",
    "archive": f"ulimit -f $((CACHE * 2048)); {FEED} | tee /disk/raw | gzip -1 > /disk/raw.gz",
    "tail": f"{FEED} | tail -n $KEYS",
    "spool": f"{FEED} | dd of=/memory/spool bs=64k",
    "bash": f"all=$({FEED})",
    "lua": f'{FEED} | lua5.4 -e \'local ring, size, at = {{}}, tonumber(os.getenv("KEYS")), 0; '
    "for line in io.lines() do ring[at % size] = line; at = at + 1 end'",
    "upload": f"{FEED} | while dd bs=64k count=32 iflag=fullblock of=/tmp/part status=none "
    "&& [[ -s /tmp/part ]]; do wget -q -O - $PROMETHEUS_SERVICE_HOST:9090/metrics; done",
    "checksum": f"while sleep 5; do cat /disk/* | wc -c; done & {FEED} | split -b 4m - /disk/part",
    "sed": f"{FEED} | sed -n H",
    "tac": f"{FEED} | busybox tac",
}
PROGRAMS = ["tailfit-testbed", "bash", "sort", "mawk", "perl", "jq", "sqlite3", "redis-server"]
PROGRAMS += ["redis-cli", "memcached", "zstd", "tail", "lua5.4", "sed", "dd", "split"]
# A server is stopped after this long, well before its input ends.
WATCHED_S = 170
SERVER_LIFETIME_S = 300


def between(dice: random.Random, low: float, high: float) -> int:
    return round(math.exp(dice.uniform(math.log(low), math.log(high))))


def pod(name: str, command: list[str], figures: dict[str, object], limits: dict[str, str]) -> Any:
    container = {
        "name": "job",
        "image": "local.test/jobs:local",
        "imagePullPolicy": "Never",
        "command": command,
        "env": [{"name": key, "value": str(value)} for key, value in figures.items()],
        "resources": {"requests": {"cpu": "5m"}, "limits": limits},
        "volumeMounts": [{"name": it, "mountPath": f"/{it}"} for it in ("disk", "memory")],
    }
    spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 6,
        "containers": [container],
        "volumes": [
            {"name": "disk", "emptyDir": {}},
            {"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}},
        ],
    }
    metadata = {"name": name, "namespace": "shop", "labels": {"job": "true"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def shell(script: str) -> list[str]:
    # Kubernetes would expand $(…) itself.
    return ["bash", "-o", "pipefail", "-c", f"exec > /dev/null; {script}".replace("$(", "$$(")]


def drawn(number: int) -> Any:
    dice, family = random.Random(number), list(FAMILIES)[number % len(FAMILIES)]
    memory, cpu, records = between(dice, 20, 64), between(dice, 60, 400), between(dice, 15e3, 15e4)
    figures: dict[str, object] = {
        "RECORDS": records,
        "LIFETIME": SERVER_LIFETIME_S if dice.random() < 0.25 else between(dice, 60, 130),
        "KEYS": between(dice, records / 6, records * 1.5),
        "SHUFFLED": dice.choice(["true", "false"]),
        "PACE": dice.choice(["steady", "steady", "bursts", "rising", "falling"]),
        "MISHAP": dice.choices(["none", "garbage", "stall"], [0.7, 0.15, 0.15])[0],
        "CACHE": between(dice, 12, 96),
        "WINDOW": dice.randint(23, 27),
    }
    command = shell(FAMILIES[family])
    if dice.random() < 0.03:
        command[0] = "/usr/local/bin/bash"
    # The name has the limits, for the model that sees nothing else.
    name = f"{family}-{number}-{memory}mi-{cpu}m"
    return pod(name, command, figures, {"memory": f"{memory}Mi", "cpu": f"{cpu}m"})
