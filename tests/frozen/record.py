#!/usr/bin/env python3
"""Records what a release stores and answers, into a new folder beside this file. README.md has the method.

record.py OPERON CHECKOUT
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

OPERON, CHECKOUT = (Path(argument).resolve() for argument in sys.argv[1:3])
os.environ.update(KUBECONFIG="/nonexistent", COLUMNS="1000", NO_PROXY="*", no_proxy="*")

# What the cases name is copied with them.
EXAMPLES = ["plugins/database/tests", "plugins/dotnetapp/tests", "samples/templates/tests"]
EXAMPLES += [f"samples/{name}.yaml" for name in ["database", "greeter", "sidecar", "site", "templates/site"]]

# Each runs in the release's folder, against the recorded cluster.
COMMANDS = """\
--version
no-such-command
run --no-such-flag
run --renew-deadline=20s
inspect builtin:dotnetapp
render builtin:dotnetapp -f examples/samples/greeter.yaml
render builtin:dotnetapp -f missing.yaml
test examples/plugins/dotnetapp/tests
test examples/plugins/dotnetapp/tests --config examples/samples/sidecar.yaml
install ../puppet.wasm --wait
diff ../puppet.wasm
diff builtin:dotnetapp --config examples/samples/sidecar.yaml
diff missing.wasm
rollout status puppet
rollout status database
rollout status dotnetapp --timeout 1s
rollout history database
rollout approve puppet
rollout status missing
grant dotnetapp
capture dotnetapp/held"""

# The puppet that `save` makes crashes its plugin, without which two metrics have no series.
ROUTES = """\
host GET /healthz
host GET /readyz
host GET /metrics
host GET /missing
ui GET /
ui GET /app.js
ui GET /style.css
ui GET /missing
ui POST /api/fleet {}
ui POST /api/schema {"plugin":"dotnetapp"}
ui POST /api/object {"plugin":"dotnetapp","namespace":"default","name":"held"}
ui POST /api/object {"plugin":"dotnetapp","namespace":"default","name":"missing"}
ui POST /api/preview {"plugin":"dotnetapp","namespace":"default","name":"new","spec":{"image":"i"}}
ui POST /api/preview {"plugin":"dotnetapp","namespace":"default","name":"new","spec":{}}
ui POST /api/save {"plugin":"puppet","namespace":"default","name":"crashes","spec":{"render":"panic"}}
ui POST /api/delete {"plugin":"dotnetapp","namespace":"default","name":"held","uid":"another"}
ui POST /api/rollout {"plugin":"dotnetapp"}
ui POST /api/diff {"plugin":"dotnetapp"}
ui POST /api/steer {"plugin":"dotnetapp","action":"approve","seen":{}}
ui POST /api/missing {}"""

# By their folders in etcd. The last part of each is a name that kubectl knows.
STORED = ["namespaces", "serviceaccounts", "roles", "rolebindings", "clusterroles", "clusterrolebindings", "leases"]
STORED += ["apiextensions.k8s.io/customresourcedefinitions", "validatingadmissionpolicies"]
STORED += ["validatingadmissionpolicybindings", "operon.dev/plugins", "configmaps", "secrets"]
STORED += ["apps.operon.dev/dotnetapps", "data.operon.dev/databases", "deployments", "statefulsets", "services"]
# Kubernetes made these. Without them it would start every pod again.
NOT_OPERONS = ["replicasets", "controllerrevisions", "pods", "persistentvolumeclaims"]


def run(*words: str | Path, stdin: str | None = None) -> str:
    return subprocess.run(words, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def exit_code(line: str) -> int:
    ran = subprocess.run([OPERON, *line.split()], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return ran.returncode


def kubectl(line: str, stdin: str | None = None) -> str:
    return run("kubectl", *shlex.split(line), stdin=stdin)


@contextlib.contextmanager
def running(line: str) -> Iterator[IO[str]]:
    with subprocess.Popen([OPERON, *line.split()], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout
        finally:
            process.terminate()


def until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"error: gave up waiting for {what}")
        time.sleep(0.5)


def write(path: str, lines: Iterable[str]) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def command_lines() -> Iterator[str]:
    """Every command, with each of its arguments, flags and enumerated values in turn."""
    listed = run(OPERON, "--help").split("Commands:\n")[1].split("\n\n")[0]
    yield from ["-V", "--version", "completion bash", "precompile"]
    for command in [name for name in re.findall(r"^  (\S+)", listed, re.MULTILINE) if name != "help"]:
        yield from [command, f"{command} -h"]
        manual, before = run(OPERON, command, "--help").split("\n\n", 2)[2], command
        for entry in re.split(r"^(?=  [<\[]|  -\w, --|      --)", manual, flags=re.MULTILINE)[1:]:
            head = re.split(r"\s{2,}|\n", entry.strip())[0]
            inline = re.search(r"\[possible values: (.*?)\]", entry)
            values = inline[1].split(", ") if inline else re.findall(r"^ {10}- ([\w-]+)", entry, re.MULTILINE)
            flags = re.findall(r"(?:^| )(--?[\w-]+)", head)
            if "--help" in flags:
                continue
            if flags and "<" not in head:
                yield from (f"{command} {flag}" for flag in flags)
                continue
            for start in [f"{command} {flag}=" for flag in flags] or [f"{before} "]:
                samples = (one for one in ["x", "1s", "1", "127.0.0.1:0"] if exit_code(f"{start}{one} --help") == 0)
                lines = [start + value for value in values or [next(samples)]]
                yield from lines
            before = before if flags else lines[0]


def install(plugin: str, config: object) -> None:
    run(OPERON, "install", f"builtin:{plugin}", "--config", "-", stdin=json.dumps(config))


def becomes(plugin: str, reason: str) -> None:
    def holds() -> bool:
        found = json.loads(kubectl(f"get plugin {plugin} -o json"))
        status = found.get("status", {})
        is_current = status.get("observedGeneration") == found["metadata"]["generation"]
        return is_current and any(one["type"] == "Ready" and one["reason"] == reason for one in status["conditions"])

    until(f"{plugin} to be {reason}", holds)


def set_steps(plugin: str, steps: list[int | str]) -> None:
    patch = json.dumps({"spec": {"rollout": {"steps": steps, "bake": "1s"}}})
    kubectl(f"patch plugin {plugin} --type=merge -p '{patch}'")


def raise_versions() -> None:
    """The scenario gives a Secret its version by writing until etcd reaches it, so a new etcd must start below that."""
    filler = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "filler-"}}
    kubectl("create -n kube-public --validate=false -f -", json.dumps(filler) * 200)


def make_history() -> None:
    """Three revisions of dotnetapp are in use at the end, and the one that database's spec asks for is refused."""
    becomes("dotnetapp", "Serving")
    for name in ["held", "shop", "web"]:
        app = {"apiVersion": "apps.operon.dev/v1alpha1", "kind": "DotnetApp", "metadata": {"name": name}}
        kubectl("create -f -", json.dumps({**app, "spec": {"image": "greeter:1"}}))
    kubectl("wait dotnetapps --all --for=condition=Ready --timeout=5m")
    kubectl("annotate dotnetapp held operon.dev/hold=true")
    set_steps("dotnetapp", ["100%"])
    install("dotnetapp", {"env": {"REVISION": "2"}})
    becomes("dotnetapp", "Serving")
    set_steps("dotnetapp", [1, "approve"])
    install("dotnetapp", {"env": {"REVISION": "3"}})
    becomes("dotnetapp", "AwaitingApproval")

    install("database", {})
    becomes("database", "Serving")
    database = {"apiVersion": "data.operon.dev/v1alpha1", "kind": "Database", "metadata": {"name": "orders"}}
    # With no backups, since a CronJob acts on the date.
    spec = {"engine": "postgres", "version": "16.4", "storage": "1Gi", "backup": {"enabled": False}}
    raise_versions()
    kubectl("create -f -", json.dumps({**database, "spec": spec}))
    kubectl("wait database orders --for=condition=Ready --timeout=5m")
    set_steps("database", [1])
    install("database", {"images": {"postgres": "broken"}})
    becomes("database", "RolledBack")
    kubectl("wait databases,dotnetapps --all --for=condition=Ready --timeout=5m")

    def is_owned_in_full() -> bool:
        children = json.loads(kubectl("get deployments,statefulsets,services,secrets -o json"))["items"]
        return all(
            one.get("blockOwnerDeletion") for it in children for one in it["metadata"].get("ownerReferences", [])
        )

    until("the API server to know the new kinds", is_owned_in_full)
    kubectl("wait plugin/database --for=jsonpath={.status.ready}=1/1 --timeout=5m")


def laid_out(value: object, indent: str = "") -> str:
    """JSON with a line for each member, but for short values, field sets and schemas."""
    flat, inner = json.dumps(value), indent + "  "
    if len(flat) <= 100 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + laid_out(item, inner) for item in value) + f"\n{indent}]"
    members = (
        f'{inner}"{key}": {json.dumps(item) if key in ["fieldsV1", "openAPIV3Schema"] else laid_out(item, inner)}'
        for key, item in value.items()
    )
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def record_cluster() -> None:
    for folder in STORED + NOT_OPERONS:
        for found in json.loads(kubectl(f"get {Path(folder).name} -A -o json --show-managed-fields"))["items"]:
            metadata = found["metadata"]
            # Not every file system allows a colon.
            path = Path(metadata.get("namespace", ""), metadata["name"].replace(":", "_"))
            managers = [fields["manager"] for fields in metadata.get("managedFields", [])]
            if folder in NOT_OPERONS:
                del metadata["managedFields"]
            elif not any(manager.startswith("operon") or manager.endswith("-operator") for manager in managers):
                continue
            write(f"cluster/{'services/specs' if folder == 'services' else folder}/{path}.json", [laid_out(found)])


def ask(url: str, method: str = "GET", body: str = "", token: str = "") -> tuple[int, str, str]:
    headers = {"Authorization": f"Bearer {token}"}
    request = urllib.request.Request(url, body.encode() or None, headers, method=method)
    try:
        answer = urllib.request.urlopen(request)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    return answer.status, answer.headers.get("Content-Type", "none").split(";")[0], answer.read().decode()


def record_routes(host: str, dashboard: str) -> None:
    ui, token = dashboard.split("/?token=")
    until("the dashboard", lambda: ask(f"{ui}/api/fleet", "POST", "{}", token)[2].count('"plural"') == 3)
    lines = []
    for line in ROUTES.splitlines():
        server, method, path, body = [*line.split(), ""][:4]
        url = dashboard if path == "/" else {"host": host, "ui": ui}[server] + path
        status, media_type, _ = ask(url, method, body, token)
        lines.append(f"{line} -> {status} {media_type}")
    write("routes.txt", lines)


def record_metrics(host: str) -> None:
    until("a crash to be counted", lambda: "operon_reconcile_errors_total{" in ask(f"{host}/metrics")[2])
    shapes = set()
    for line in ask(f"{host}/metrics")[2].splitlines():
        if line.startswith("# TYPE "):
            shapes.add(line.removeprefix("# TYPE "))
        elif not line.startswith("#"):
            labels = ",".join(sorted(re.findall(r'[{,](\w+)="', line)))
            shapes.add(re.split("[{ ]", line)[0] + "{" + labels + "}")
    write("metrics.txt", sorted(shapes))


def main(scratch: str) -> None:
    folder = Path(__file__).resolve().with_name(run(OPERON, "--version").split()[1])
    folder.mkdir()
    os.chdir(folder)
    write("commands.txt", command_lines())
    for language in ["template", "rust", "python", "typescript"]:
        run(OPERON, "new", f"projects/{language}-app", "--lang", language)
    for example in EXAMPLES:
        original, copy = CHECKOUT / example, Path("examples", example)
        copy.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if original.is_dir() else shutil.copy)(original, copy)

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with running("dev --no-host") as exports:
        path, own, admin = (shlex.split(exports.readline())[1].split("=", 1)[1] for _ in range(3))
        os.environ.update(PATH=os.path.expandvars(path), KUBECONFIG=admin, KUBECACHEDIR=scratch)
        run(OPERON, "setup", "--no-deployment")
        host = f"run --kubeconfig {own} --listen {address}"
        with running(host):
            make_history()
        record_cluster()
        with running(host):
            write("exit-codes.txt", [f"{line} -> {exit_code(line)}" for line in COMMANDS.splitlines()])
            with running("ui") as printed:
                record_routes(f"http://{address}", printed.readline().strip())
            record_metrics(f"http://{address}")


with tempfile.TemporaryDirectory() as scratch:
    main(scratch)
