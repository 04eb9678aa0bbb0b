/** Whether a child is ready, judged from its status. Every SDK has the same rules, which follow kstatus's. */

import type { Assessment, Resource, Verdict } from "./model.ts";

type Rule = (child: Resource) => Verdict;

const GATEWAY_API = "gateway.networking.k8s.io";
const UNSEEN = "Its controller hasn't seen the latest change";

const WORKLOADS: Record<string, Rule> = {
  "apps/Deployment": deployment,
  "apps/StatefulSet": statefulSet,
  "apps/DaemonSet": daemonSet,
  "apps/ReplicaSet": replicaSet,
  "/ReplicationController": replicaSet,
};
const RULES: Record<string, Rule> = {
  "batch/Job": unfinishedJob,
  "/Pod": pod,
  "/PersistentVolumeClaim": claim,
  "apiextensions.k8s.io/CustomResourceDefinition": definition,
  "apiregistration.k8s.io/APIService": (child) => once(child, "Available"),
  [`${GATEWAY_API}/GatewayClass`]: (child) => once(child, "Accepted"),
  [`${GATEWAY_API}/Gateway`]: (child) => once(child, "Accepted", "Programmed"),
};

/**
 * A child isn't ready while it is being deleted, its controller is behind, or it is Reconciling or Stalled. After that
 * its kind's rule decides, or else its Ready condition. One that has neither is ready.
 */
export function readiness(child: Resource): Verdict {
  const { apiVersion, kind, metadata, status } = child;
  const group = apiVersion.split("/").at(-2) ?? "";
  const key = `${group}/${kind}`;
  // It stays ready while it is being tidied away.
  if (key === "batch/Job" && holding(status, "Complete")) return ready("JobComplete", "It has completed");
  if (at(metadata, "deletionTimestamp")) return progressing("Terminating", "It is being deleted");

  const seen = integer(status, "observedGeneration");
  const isBehind = seen !== undefined && seen !== (metadata.generation ?? seen);
  // A workload's controller always says which generation it has seen.
  if (key in WORKLOADS && (isBehind || seen === undefined)) {
    return waiting(kind === "Deployment" ? "The Deployment controller hasn't seen the latest change" : UNSEEN);
  }
  if (isBehind) return unseen();

  const abnormal = items(status, "conditions").find(
    (one) => ["Reconciling", "Stalled"].includes(text(one, "type")) && at(one, "status") === "True",
  );
  if (abnormal) {
    if (isOutdated(child, abnormal)) return unseen();
    const why = message(abnormal);
    return at(abnormal, "type") === "Stalled" ? failed("Stalled", why) : progressing("WaitingForChild", why);
  }

  const rule = WORKLOADS[key] ?? RULES[key];
  if (rule) return rule(child);
  if (group === GATEWAY_API && kind.endsWith("Route")) return route(child);
  const own = condition(status, "Ready");
  if (own || ["cert-manager.io", "external-secrets.io"].includes(group)) {
    return awaited(child, status, "Ready") ?? ready("Ready", message(own));
  }
  return ready("Exists", "It exists");
}

/** The parent is as ready as its least ready child. */
export function assessChildren(children: Record<string, Resource>): Assessment<never> {
  const judged = Object.entries(children).map(([key, child]) => [key, readiness(child)] as const);
  const worst = judged.find(([, one]) => one.health === "failed") ?? judged.find(([, one]) => one.health !== "ready");
  const counts = Object.values(children).flatMap((child) => child.spec?.replicas ?? []);
  return {
    verdict: worst
      ? { ...worst[1], message: `${worst[0]}: ${worst[1].message}` }
      : ready("ChildrenReady", "Every child is ready"),
    children: Object.fromEntries(judged),
    idle: counts.length > 0 && counts.every((count) => count === 0),
  };
}

function deployment({ spec, status }: Resource): Verdict {
  const wanted = integer(spec, "replicas") ?? 1;
  const [all, updated, available] = counts(status, "replicas", "updatedReplicas", "availableReplicas");
  if ([all, updated, available].every((count) => count === wanted)) return availability(wanted, all, available);
  const failure = holding(status, "ReplicaFailure");
  if (failure) return failed("ReplicaFailure", message(failure));
  const progress = condition(status, "Progressing");
  if (at(progress, "reason") === "ProgressDeadlineExceeded")
    return failed("ProgressDeadlineExceeded", message(progress));
  if (updated < wanted) return updating(updated, wanted);
  if (all > updated) return waiting(`${all - updated} of ${all} replicas still run an old template`);
  if (all > wanted) return waiting(`Scaling down from ${all} to ${wanted}`);
  return availability(wanted, all, available);
}

function statefulSet({ spec, status }: Resource): Verdict {
  const [wanted, strategy] = [integer(spec, "replicas") ?? 1, spec?.updateStrategy];
  const [all, updated, available] = counts(status, "replicas", "updatedReplicas", "availableReplicas");
  const heldBack = at(strategy, "type") === "OnDelete" ? wanted : integer(strategy, "rollingUpdate", "partition");
  const toUpdate = wanted - (heldBack ?? 0);
  if (updated < toUpdate) return updating(updated, toUpdate);
  const isBetweenRevisions = text(status, "currentRevision") !== text(status, "updateRevision");
  if (heldBack === undefined && isBetweenRevisions && all === wanted && available === wanted) {
    return waiting("The latest revision isn't the current one yet");
  }
  return availability(wanted, all, available);
}

function daemonSet({ spec, status }: Resource): Verdict {
  const [wanted, all] = counts(status, "desiredNumberScheduled", "currentNumberScheduled");
  const [updated, available] = counts(status, "updatedNumberScheduled", "numberAvailable");
  if (updated < wanted && at(spec, "updateStrategy", "type") !== "OnDelete") return updating(updated, wanted);
  return availability(wanted, all, available);
}

function replicaSet({ spec, status }: Resource): Verdict {
  const [all, labelled, available] = counts(status, "replicas", "fullyLabeledReplicas", "availableReplicas");
  const failure = holding(status, "ReplicaFailure");
  if (failure) return failed("ReplicaFailure", message(failure));
  if (labelled < all) return waiting(`${labelled} of ${all} replicas have the template's labels`);
  return availability(integer(spec, "replicas") ?? 1, all, available);
}

function availability(wanted: number, all: number, available: number): Verdict {
  const counted = `${available} of ${wanted} replicas are available`;
  return all === wanted && available === wanted ? ready("AllReplicasReady", counted) : waiting(counted);
}

function unfinishedJob({ status }: Resource): Verdict {
  const failure = holding(status, "Failed");
  return failure ? failed("JobFailed", message(failure)) : progressing("WaitingForJob", "It hasn't finished");
}

function pod({ status }: Resource): Verdict {
  if (status?.phase === "Succeeded") return ready("PodSucceeded", "It has completed");
  // The pod's own message is about an eviction or a deadline, which also explains how its containers ended.
  if (status?.phase === "Failed") return failed("PodFailed", message(status) || badExit(status) || "It has failed");
  const own = condition(status, "Ready");
  if (at(own, "status") === "True") return ready("Ready", message(own));
  const containers = items(status, "containerStatuses");
  const crashing = containers.find((one) => at(one, "state", "waiting", "reason") === "CrashLoopBackOff");
  if (crashing) return failed("CrashLoopBackOff", `The container ${text(crashing, "name")} keeps crashing`);
  const scheduled = condition(status, "PodScheduled");
  const why = at(scheduled, "status") === "False" ? scheduled : own;
  return progressing("WaitingForChild", why ? message(why) : "It hasn't started");
}

function badExit(status: unknown): string | undefined {
  for (const container of [...items(status, "initContainerStatuses"), ...items(status, "containerStatuses")]) {
    const end = at(container, "state", "terminated");
    const [code, reason] = [integer(end, "exitCode"), text(end, "reason") || "Error"];
    if (code) return `The container ${text(container, "name")} exited with code ${code} (${reason})`;
  }
  return undefined;
}

function claim({ status }: Resource): Verdict {
  if (status?.phase === "Bound") return ready("VolumeBound", "It has a volume");
  if (status?.phase === "Lost") return failed("VolumeLost", "Its volume is gone");
  return progressing("WaitingForVolume", "It has no volume yet");
}

function definition(crd: Resource): Verdict {
  const refusal = ["NamesAccepted", "Established"]
    .map((type) => condition(crd.status, type))
    .find((one) => at(one, "status") === "False" && at(one, "reason") !== "Installing");
  return refusal ? failed("NotEstablished", message(refusal)) : once(crd, "Established");
}

function route(child: Resource): Verdict {
  const [wanted, reports] = [items(child.spec, "parentRefs"), items(child.status, "parents")];
  const identity = (parent: unknown): string =>
    JSON.stringify([
      text(parent, "namespace") || child.metadata.namespace,
      ...["name", "sectionName", "port"].map((field) => at(parent, field)),
    ]);
  const isAbout = (report: unknown, parent: unknown): boolean => identity(at(report, "parentRef")) === identity(parent);
  const silent = wanted.find((parent) => !reports.some((report) => isAbout(report, parent)));
  if (silent || reports.length === 0) {
    const who = silent ? text(silent, "name") : "its parent";
    return progressing("WaitingForController", `It has no status from ${who} yet`);
  }
  const waits = reports
    // The report of a parent that the route has left stays for good if that parent's controller has gone.
    .filter((report) => wanted.length === 0 || wanted.some((parent) => isAbout(report, parent)))
    .flatMap((report) => awaited(child, report, "Accepted", "ResolvedRefs") ?? []);
  return waits[0] ?? ready("Ready", "Every parent has accepted it");
}

/** Ready once all these conditions hold. */
function once(child: Resource, ...types: string[]): Verdict {
  return awaited(child, child.status, ...types) ?? ready("Ready", `It is ${types.join(" and ")}`);
}

/** The wait for the first of these conditions that doesn't hold for the child's latest generation. */
function awaited(child: Resource, status: unknown, ...types: string[]): Verdict | undefined {
  for (const type of types) {
    const found = condition(status, type);
    if (!found) return progressing("WaitingForController", `It has no ${type} condition yet`);
    if (isOutdated(child, found)) return unseen();
    if (at(found, "status") !== "True") return progressing("WaitingForChild", message(found));
  }
  return undefined;
}

/** Generations start at 1, so a 0 comes from a controller that doesn't keep track. */
function isOutdated(child: Resource, found: unknown): boolean {
  const seen = integer(found, "observedGeneration") ?? 0;
  return 0 < seen && seen < (child.metadata.generation ?? 0);
}

const ready = (reason: string, message: string): Verdict => ({ health: "ready", reason, message });
const progressing = (reason: string, message: string): Verdict => ({ health: "progressing", reason, message });
const failed = (reason: string, message: string): Verdict => ({ health: "failed", reason, message });
const unseen = (): Verdict => progressing("WaitingForController", UNSEEN);
const waiting = (message: string): Verdict => progressing("WaitingForReplicas", message);
const updating = (updated: number, toUpdate: number): Verdict =>
  waiting(`${updated} of ${toUpdate} replicas run the latest template`);

function condition(status: unknown, type: string): unknown {
  return items(status, "conditions").find((one) => at(one, "type") === type);
}

function holding(status: unknown, type: string): unknown {
  const found = condition(status, type);
  return at(found, "status") === "True" ? found : undefined;
}

/** The reason stands in for a message that is missing. */
function message(found: unknown): string {
  return text(found, "message") || text(found, "reason");
}

function counts(status: unknown, ...fields: string[]): number[] {
  return fields.map((field) => integer(status, field) ?? 0);
}

/** Undefined for a field that is absent at any depth. A custom kind's status can have any shape. */
function at(value: unknown, ...path: string[]): unknown {
  return path.reduce((inner, name) => (inner as Record<string, unknown> | null | undefined)?.[name], value);
}

function text(value: unknown, name: string): string {
  const found = at(value, name);
  return typeof found === "string" ? found : "";
}

function integer(value: unknown, ...path: string[]): number | undefined {
  const found = at(value, ...path);
  return Number.isInteger(found) ? Number(found) : undefined;
}

function items(value: unknown, name: string): unknown[] {
  const found = at(value, name);
  return Array.isArray(found) ? found : [];
}
