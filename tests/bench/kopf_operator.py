"""The same operator on kopf. It has one pool of connections, posts no Events, and doesn't watch its children."""

import asyncio
import json
import os
import ssl
from base64 import b64decode
from pathlib import Path

import aiohttp
import kopf

APP = ("apps.operon.dev", "v1alpha1", "dotnetapps")
CONFIG = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
CLUSTER, TOKEN = CONFIG["clusters"][0]["cluster"], CONFIG["users"][0]["user"]["token"]


@kopf.on.login()
def login(**_):
    return kopf.ConnectionInfo(server=CLUSTER["server"], ca_data=CLUSTER["certificate-authority-data"], token=TOKEN)


@kopf.on.startup()
async def start(settings, memo, **_):
    settings.posting.enabled = False
    settings.persistence.progress_storage = kopf.AnnotationsProgressStorage()
    tls = ssl.create_default_context(cadata=b64decode(CLUSTER["certificate-authority-data"]).decode())
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/apply-patch+yaml"}
    memo.session = aiohttp.ClientSession(CLUSTER["server"], connector=aiohttp.TCPConnector(ssl=tls), headers=headers)
    memo.turns = asyncio.Semaphore(16)


@kopf.on.delete(*APP)
async def release(**_):
    """A handler of deletions is what makes kopf add its finalizer."""


@kopf.on.create(*APP)
@kopf.on.update(*APP)
async def serve(name, namespace, meta, spec, patch, memo, **_):
    labels = {"app.kubernetes.io/name": name, "app.kubernetes.io/managed-by": "dotnetapp-operator"}
    env = {"ASPNETCORE_URLS": f"http://+:{spec['port']}", **spec["env"]}
    container = {
        "name": "app",
        "image": spec["image"],
        "ports": [{"name": "http", "containerPort": spec["port"], "protocol": "TCP"}],
        "env": [{"name": variable, "value": value} for variable, value in env.items()],
        "readinessProbe": {"httpGet": {"path": spec["healthPath"], "port": "http"}},
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    deployment = {"replicas": spec["replicas"], "selector": {"matchLabels": labels}, "template": template}
    service = {"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": "http", "protocol": "TCP"}]}
    async with memo.turns:
        for root, version, kind, wanted in [
            ("apis", "apps/v1", "Deployment", deployment),
            ("api", "v1", "Service", service),
        ]:
            child = {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": wanted}
            kopf.append_owner_reference(child)
            path = f"/{root}/{version}/namespaces/{namespace}/{kind.lower()}s/{name}?fieldManager=kopf&force=true"
            async with memo.session.patch(path, data=json.dumps(child), raise_for_status=True) as answer:
                await answer.read()
    patch.status.update(
        observedGeneration=meta["generation"],
        conditions=[{"type": "Ready", "status": "False", "reason": "WaitingForReplicas"}],
        url=f"http://{name}.{namespace}.svc.cluster.local",
    )
