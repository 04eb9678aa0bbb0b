"""Whether a child is ready, judged from its status. Every SDK has the same rules, which follow kstatus's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .model import Assessment, Object, Verdict

_GATEWAY_API = "gateway.networking.k8s.io"
_UNSEEN = "Its controller hasn't seen the latest change"


def readiness(child: Object) -> Verdict:
    """A child isn't ready while it is being deleted, its controller is behind, or it is Reconciling or Stalled.

    After that its kind's rule decides, or else its Ready condition. One that has neither is ready.
    """
    group, kind, status = child["apiVersion"].rpartition("/")[0], child["kind"], _at(child, "status")
    # It stays ready while it is being tidied away.
    if (group, kind) == ("batch", "Job") and _holding(status, "Complete"):
        return Verdict("ready", "JobComplete", "It has completed")
    if _at(child, "metadata", "deletionTimestamp"):
        return Verdict("progressing", "Terminating", "It is being deleted")

    seen, latest = _at(status, "observedGeneration"), _at(child, "metadata", "generation")
    is_behind = isinstance(seen, int) and latest is not None and seen != latest
    workload = _WORKLOADS.get((group, kind))
    # A workload's controller always says which generation it has seen.
    if workload and (is_behind or not isinstance(seen, int)):
        return _waiting("The Deployment controller hasn't seen the latest change" if kind == "Deployment" else _UNSEEN)
    if is_behind:
        return _unseen()

    for found in _items(status, "conditions"):
        if _at(found, "type") in ("Reconciling", "Stalled") and _at(found, "status") == "True":
            if _is_outdated(child, found):
                return _unseen()
            if found["type"] == "Stalled":
                return Verdict("failed", "Stalled", _message(found))
            return Verdict("progressing", "WaitingForChild", _message(found))

    if rule := workload or _RULES.get((group, kind)):
        return rule(child)
    if group == _GATEWAY_API and kind.endswith("Route"):
        return _route(child)
    ready = _condition(status, "Ready")
    if ready or group in ("cert-manager.io", "external-secrets.io"):
        return _awaited(child, status, "Ready") or Verdict("ready", "Ready", _message(ready))
    return Verdict("ready", "Exists", "It exists")


def assess_children(children: dict[str, Object]) -> Assessment:
    """The parent is as ready as its least ready child."""
    verdicts = {key: readiness(child) for key, child in children.items()}
    unready = (
        replace(verdict, message=f"{key}: {verdict.message}")
        for health in ("failed", "progressing")
        for key, verdict in verdicts.items()
        if verdict.health == health
    )
    counts = {child.get("spec", {}).get("replicas") for child in children.values()} - {None}
    return Assessment(next(unready, Verdict("ready", "ChildrenReady", "Every child is ready")), verdicts, counts == {0})


def _deployment(deployment: Object) -> Verdict:
    wanted = _replicas(deployment)
    total, updated, available = _counts(deployment, "replicas", "updatedReplicas", "availableReplicas")
    if total == updated == available == wanted:
        return _availability(wanted, total, available)
    if failure := _replica_failure(deployment):
        return failure
    progress = _condition(deployment["status"], "Progressing")
    if _at(progress, "reason") == "ProgressDeadlineExceeded":
        return Verdict("failed", "ProgressDeadlineExceeded", _message(progress))
    if updated < wanted:
        return _updating(updated, wanted)
    if total > updated:
        return _waiting(f"{total - updated} of {total} replicas still run an old template")
    if total > wanted:
        return _waiting(f"Scaling down from {total} to {wanted}")
    return _availability(wanted, total, available)


def _stateful_set(workload: Object) -> Verdict:
    wanted, strategy, status = _replicas(workload), _at(workload, "spec", "updateStrategy"), workload["status"]
    total, updated, available = _counts(workload, "replicas", "updatedReplicas", "availableReplicas")
    held_back = wanted if _at(strategy, "type") == "OnDelete" else _at(strategy, "rollingUpdate", "partition")
    if updated < (to_update := wanted - (held_back or 0)):
        return _updating(updated, to_update)
    is_between_revisions = status.get("currentRevision") != status.get("updateRevision")
    if held_back is None and is_between_revisions and total == available == wanted:
        return _waiting("The latest revision isn't the current one yet")
    return _availability(wanted, total, available)


def _daemon_set(workload: Object) -> Verdict:
    wanted, total, updated, available = _counts(
        workload, "desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"
    )
    if updated < wanted and _at(workload, "spec", "updateStrategy", "type") != "OnDelete":
        return _updating(updated, wanted)
    return _availability(wanted, total, available)


def _replica_set(workload: Object) -> Verdict:
    total, labelled, available = _counts(workload, "replicas", "fullyLabeledReplicas", "availableReplicas")
    if failure := _replica_failure(workload):
        return failure
    if labelled < total:
        return _waiting(f"{labelled} of {total} replicas have the template's labels")
    return _availability(_replicas(workload), total, available)


def _replicas(workload: Object) -> int:
    wanted = _at(workload, "spec", "replicas")
    return wanted if isinstance(wanted, int) else 1


def _counts(workload: Object, *fields: str) -> list[int]:
    return [_at(workload, "status", field) or 0 for field in fields]


def _replica_failure(workload: Object) -> Verdict | None:
    failure = _holding(workload["status"], "ReplicaFailure")
    return Verdict("failed", "ReplicaFailure", _message(failure)) if failure else None


def _waiting(message: str) -> Verdict:
    return Verdict("progressing", "WaitingForReplicas", message)


def _updating(updated: int, to_update: int) -> Verdict:
    return _waiting(f"{updated} of {to_update} replicas run the latest template")


def _availability(wanted: int, total: int, available: int) -> Verdict:
    counted = f"{available} of {wanted} replicas are available"
    return Verdict("ready", "AllReplicasReady", counted) if total == available == wanted else _waiting(counted)


def _unfinished_job(job: Object) -> Verdict:
    if failure := _holding(job.get("status"), "Failed"):
        return Verdict("failed", "JobFailed", _message(failure))
    return Verdict("progressing", "WaitingForJob", "It hasn't finished")


def _pod(pod: Object) -> Verdict:
    status = pod.get("status")
    if _at(status, "phase") == "Succeeded":
        return Verdict("ready", "PodSucceeded", "It has completed")
    if _at(status, "phase") == "Failed":
        # The pod's own message is about an eviction or a deadline, which also explains how its containers ended.
        return Verdict("failed", "PodFailed", _message(status) or _bad_exit(status) or "It has failed")
    if ready := _holding(status, "Ready"):
        return Verdict("ready", "Ready", _message(ready))
    for container in _items(status, "containerStatuses"):
        if _at(container, "state", "waiting", "reason") == "CrashLoopBackOff":
            return Verdict("failed", "CrashLoopBackOff", f"The container {container.get('name', '')} keeps crashing")
    scheduled = _condition(status, "PodScheduled")
    why = scheduled if _at(scheduled, "status") == "False" else _condition(status, "Ready")
    return Verdict("progressing", "WaitingForChild", _message(why) if why else "It hasn't started")


def _bad_exit(status: Object | None) -> str | None:
    for container in _items(status, "initContainerStatuses") + _items(status, "containerStatuses"):
        end = _at(container, "state", "terminated")
        if code := _at(end, "exitCode"):
            return f"The container {container.get('name', '')} exited with code {code} ({end.get('reason', 'Error')})"
    return None


def _claim(claim: Object) -> Verdict:
    match _at(claim, "status", "phase"):
        case "Bound":
            return Verdict("ready", "VolumeBound", "It has a volume")
        case "Lost":
            return Verdict("failed", "VolumeLost", "Its volume is gone")
    return Verdict("progressing", "WaitingForVolume", "It has no volume yet")


def _definition(crd: Object) -> Verdict:
    for name in ("NamesAccepted", "Established"):
        found = _condition(crd.get("status"), name)
        if _at(found, "status") == "False" and _at(found, "reason") != "Installing":
            return Verdict("failed", "NotEstablished", _message(found))
    return _once(crd, "Established")


def _route(route: Object) -> Verdict:
    def identity(parent: object) -> tuple[str, str, object, object]:
        namespace = _at(parent, "namespace") or _at(route, "metadata", "namespace")
        return _at(parent, "name"), namespace, _at(parent, "sectionName"), _at(parent, "port")

    wanted = [identity(parent) for parent in _items(route, "spec", "parentRefs")]
    reports = _items(route, "status", "parents")
    reporters = [identity(_at(report, "parentRef")) for report in reports]
    silent = [parent[0] for parent in wanted if parent not in reporters]
    if silent or not reports:
        who = silent[0] if silent else "its parent"
        return Verdict("progressing", "WaitingForController", f"It has no status from {who} yet")
    for report, reporter in zip(reports, reporters, strict=True):
        # The report of a parent that the route has left stays for good if that parent's controller has gone.
        if (not wanted or reporter in wanted) and (wait := _awaited(route, report, "Accepted", "ResolvedRefs")):
            return wait
    return Verdict("ready", "Ready", "Every parent has accepted it")


def _once(child: Object, *names: str) -> Verdict:
    """Ready once all these conditions hold."""
    return _awaited(child, child.get("status"), *names) or Verdict("ready", "Ready", f"It is {' and '.join(names)}")


def _awaited(child: Object, status: Object | None, *names: str) -> Verdict | None:
    """The wait for the first of these conditions that doesn't hold for the child's latest generation."""
    for name in names:
        found = _condition(status, name)
        if found is None:
            return Verdict("progressing", "WaitingForController", f"It has no {name} condition yet")
        if _is_outdated(child, found):
            return _unseen()
        if found.get("status") != "True":
            return Verdict("progressing", "WaitingForChild", _message(found))
    return None


def _unseen() -> Verdict:
    return Verdict("progressing", "WaitingForController", _UNSEEN)


def _is_outdated(child: Object, condition: Object) -> bool:
    """Generations start at 1, so a 0 comes from a controller that doesn't keep track."""
    seen = condition.get("observedGeneration")
    return isinstance(seen, int) and 0 < seen < (_at(child, "metadata", "generation") or 0)


def _condition(status: Object | None, name: str) -> Object | None:
    return next((found for found in _items(status, "conditions") if _at(found, "type") == name), None)


def _holding(status: Object | None, name: str) -> Object | None:
    found = _condition(status, name)
    return found if _at(found, "status") == "True" else None


def _message(condition: Object | None) -> str:
    """The reason stands in for a message that is missing."""
    said = (_at(condition, "message"), _at(condition, "reason"))
    return next((text for text in said if text and isinstance(text, str)), "")


def _at(value: object, *path: str) -> Any:
    """None for a field that is absent at any depth. A custom kind's status can have any shape."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _items(value: object, *path: str) -> list[Any]:
    found = _at(value, *path)
    return found if isinstance(found, list) else []


_Rules = dict[tuple[str, str], Callable[[Object], Verdict]]
_WORKLOADS: _Rules = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("", "ReplicationController"): _replica_set,
}
_RULES: _Rules = {
    ("batch", "Job"): _unfinished_job,
    ("", "Pod"): _pod,
    ("", "PersistentVolumeClaim"): _claim,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
    ("apiregistration.k8s.io", "APIService"): lambda service: _once(service, "Available"),
    (_GATEWAY_API, "GatewayClass"): lambda gateway_class: _once(gateway_class, "Accepted"),
    (_GATEWAY_API, "Gateway"): lambda gateway: _once(gateway, "Accepted", "Programmed"),
}
