"""Whether a child is ready, judged from its status."""

from dataclasses import replace

from .model import Assessment, Object, Verdict

_POD_COUNTS = {
    "Deployment": ("replicas", "updatedReplicas", "availableReplicas"),
    "StatefulSet": ("replicas", "updatedReplicas", "availableReplicas"),
    "DaemonSet": ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"),
}


def readiness(child: Object) -> Verdict:
    """Judges workloads by their rollouts, Jobs and volume claims by their phase, and the rest by Ready."""
    kind, status = child["kind"], child.get("status", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    holding = {name for name, condition in conditions.items() if condition["status"] == "True"}
    is_workload = child["apiVersion"] == "apps/v1" and kind in _POD_COUNTS
    generation = child["metadata"].get("generation", 0)
    if status.get("observedGeneration", -1 if is_workload else generation) < generation:
        reason = "WaitingForReplicas" if is_workload else "WaitingForController"
        return Verdict("progressing", reason, "Its controller hasn't seen the latest change")
    if is_workload:
        wanted = status.get("desiredNumberScheduled", 0) if kind == "DaemonSet" else child["spec"].get("replicas", 1)
        counts = [status.get(name, 0) for name in _POD_COUNTS[kind]]
        message = f"{min(counts)} of {wanted} replicas are up to date and available"
        if counts == [wanted] * 3:
            return Verdict("ready", "AllReplicasReady", message)
        if "ReplicaFailure" in holding:
            return Verdict("failed", "ReplicaFailure", conditions["ReplicaFailure"].get("message", ""))
        if conditions.get("Progressing", {}).get("reason") == "ProgressDeadlineExceeded":
            return Verdict("failed", "ProgressDeadlineExceeded", message)
        return Verdict("progressing", "WaitingForReplicas", message)
    if kind == "Job" and "Failed" in holding:
        return Verdict("failed", "JobFailed", conditions["Failed"].get("message", ""))
    if kind == "Job" and "Complete" not in holding:
        return Verdict("progressing", "WaitingForJob", "It hasn't finished")
    if kind == "PersistentVolumeClaim" and status.get("phase") != "Bound":
        return Verdict("progressing", "WaitingForVolume", "It has no volume")
    if ("Ready" in conditions or kind == "Pod") and "Ready" not in holding:
        return Verdict("progressing", "WaitingForChild", conditions.get("Ready", {}).get("message", ""))
    return Verdict("ready", "Ready")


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
