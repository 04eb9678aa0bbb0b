package operontest

import operon "operon.dev/sdk"

// Stage is how a child's own controller has left it.
type Stage int

const (
	// Created is a child that no controller has seen.
	Created Stage = iota
	// MidRollout is a workload whose first new pod is starting, or a Job that is running.
	MidRollout
	// Ready has every replica up to date and available. A Job has completed, and a volume claim is bound.
	Ready
	// Failed is a Deployment past its progress deadline, a Job or a Pod that has failed, or a custom kind that is
	// Stalled. A StatefulSet or a DaemonSet has no way to fail, and is short of a pod.
	Failed
)

func pick[T any](stage Stage, midRollout, ready, failed T) T {
	return [...]T{midRollout, ready, failed}[stage-1]
}

func condition(name string, holds bool, reason string) operon.Object {
	return operon.Object{"type": name, "status": map[bool]string{true: "True", false: "False"}[holds], "reason": reason}
}

func (stage Stage) status(child operon.Object) operon.Object {
	if stage == Created {
		return nil
	}
	wanted, isSet := operon.IntAt(child, "spec", "replicas")
	if !isSet {
		wanted = 1
	}
	holding := func(names ...string) (all []any) {
		for _, name := range names {
			all = append(all, condition(name, stage == Ready, pick(stage, "MidRollout", "Ready", "Failed")))
		}
		return all
	}
	total, available := pick(stage, wanted+1, wanted, wanted+1), pick(stage, 0, wanted, 0)
	status := operon.Object{"observedGeneration": 1, "replicas": total, "updatedReplicas": wanted, "availableReplicas": available, "readyReplicas": available}
	switch kind := operon.TextAt(child, "apiVersion") + "/" + operon.TextAt(child, "kind"); kind {
	case "apps/v1/Deployment":
		status["conditions"] = []any{condition("Progressing", stage != Failed, pick(stage, "ReplicaSetUpdated", "NewReplicaSetAvailable", "ProgressDeadlineExceeded"))}
	case "apps/v1/StatefulSet":
	case "apps/v1/ReplicaSet", "v1/ReplicationController":
		status["fullyLabeledReplicas"], status["conditions"] = total, []any{condition("ReplicaFailure", stage == Failed, "FailedCreate")}
	case "apps/v1/DaemonSet":
		return operon.Object{"observedGeneration": 1, "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1, "numberAvailable": pick(stage, 0, 1, 0)}
	case "batch/v1/Job":
		return pick(stage,
			operon.Object{"active": 1},
			operon.Object{"succeeded": 1, "conditions": []any{condition("Complete", true, "CompletionsReached")}},
			operon.Object{"failed": 1, "conditions": []any{condition("Failed", true, "BackoffLimitExceeded")}})
	case "v1/Pod":
		return operon.Object{"phase": pick(stage, "Running", "Running", "Failed"), "conditions": holding("Ready")}
	case "v1/PersistentVolumeClaim":
		return operon.Object{"phase": pick(stage, "Pending", "Bound", "Lost")}
	default:
		// These are all that any other kind is judged by. A route has a report from each of its parents.
		conditions := holding("Ready", "Available", "Accepted", "Programmed", "ResolvedRefs")
		status = operon.Object{"conditions": append(conditions, condition("Established", stage == Ready, "Installing"), condition("Stalled", stage == Failed, "Failed"))}
		parents := operon.ItemsAt(child, "spec", "parentRefs")
		if len(parents) == 0 {
			parents = []any{operon.Object{"name": "gateway"}}
		}
		for _, parent := range parents {
			status["parents"] = append(operon.ItemsAt(status, "parents"), operon.Object{"parentRef": parent, "conditions": conditions})
		}
	}
	return status
}
