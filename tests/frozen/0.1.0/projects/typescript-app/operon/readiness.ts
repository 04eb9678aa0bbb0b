/** Whether a child is ready, judged from its status. */

import type { Assessment, Resource, Verdict } from "./model.ts";

const POD_COUNTS: Record<string, string[]> = {
  Deployment: ["replicas", "updatedReplicas", "availableReplicas"],
  StatefulSet: ["replicas", "updatedReplicas", "availableReplicas"],
  DaemonSet: ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
};

const verdict = (health: Verdict["health"], reason: string, message = ""): Verdict => ({ health, reason, message });

/** Judges workloads by their rollouts, Jobs and volume claims by their phase, and the rest by Ready. */
export function readiness({ apiVersion, kind, metadata, spec = {}, status = {} }: Resource): Verdict {
  const condition = (type: string) =>
    ((status.conditions ?? []) as Record<string, string>[]).find((one) => one.type === type);
  const holds = (type: string) => condition(type)?.status === "True";
  const fields = apiVersion === "apps/v1" ? POD_COUNTS[kind] : undefined;
  const generation = metadata.generation ?? 0;
  if (Number(status.observedGeneration ?? (fields ? -1 : generation)) < generation) {
    const reason = fields ? "WaitingForReplicas" : "WaitingForController";
    return verdict("progressing", reason, "Its controller hasn't seen the latest change");
  }
  if (fields) {
    const wanted = Number(kind === "DaemonSet" ? (status.desiredNumberScheduled ?? 0) : (spec.replicas ?? 1));
    const counts = fields.map((field) => Number(status[field] ?? 0));
    const message = `${Math.min(...counts)} of ${wanted} replicas are up to date and available`;
    if (counts.every((count) => count === wanted)) return verdict("ready", "AllReplicasReady", message);
    if (holds("ReplicaFailure")) return verdict("failed", "ReplicaFailure", condition("ReplicaFailure")?.message);
    const isLate = condition("Progressing")?.reason === "ProgressDeadlineExceeded";
    return isLate
      ? verdict("failed", "ProgressDeadlineExceeded", message)
      : verdict("progressing", "WaitingForReplicas", message);
  }
  if (kind === "Job" && holds("Failed")) return verdict("failed", "JobFailed", condition("Failed")?.message);
  if (kind === "Job" && !holds("Complete")) return verdict("progressing", "WaitingForJob", "It hasn't finished");
  if (kind === "PersistentVolumeClaim" && status.phase !== "Bound") {
    return verdict("progressing", "WaitingForVolume", "It has no volume");
  }
  if ((condition("Ready") || kind === "Pod") && !holds("Ready")) {
    return verdict("progressing", "WaitingForChild", condition("Ready")?.message);
  }
  return verdict("ready", "Ready");
}

/** The parent is as ready as its least ready child. */
export function assessChildren(children: Record<string, Resource>): Assessment<never> {
  const judged = Object.entries(children).map(([key, child]) => [key, readiness(child)] as const);
  const worst = judged.find(([, one]) => one.health === "failed") ?? judged.find(([, one]) => one.health !== "ready");
  const counts = Object.values(children).flatMap((child) => child.spec?.replicas ?? []);
  return {
    verdict: worst
      ? { ...worst[1], message: `${worst[0]}: ${worst[1].message}` }
      : verdict("ready", "ChildrenReady", "Every child is ready"),
    children: Object.fromEntries(judged),
    idle: counts.length > 0 && counts.every((count) => count === 0),
  };
}
