package operon

import "fmt"

// workloadRule is nil unless the kind is one whose readiness is a count of pods.
func workloadRule(kind string) func(Object) Verdict {
	switch kind {
	case "apps/Deployment":
		return deployment
	case "apps/StatefulSet":
		return statefulSet
	case "apps/DaemonSet":
		return daemonSet
	case "apps/ReplicaSet", "/ReplicationController":
		return replicaSet
	}
	return nil
}

func deployment(workload Object) Verdict {
	wanted, total := replicas(workload), count(workload, "replicas")
	updated, available := count(workload, "updatedReplicas"), count(workload, "availableReplicas")
	failure, progress := holding(workload["status"], "ReplicaFailure"), condition(workload["status"], "Progressing")
	switch {
	case total == wanted && updated == wanted && available == wanted:
	case failure != nil:
		return Verdict{Failed, "ReplicaFailure", message(failure)}
	case At(progress, "reason") == "ProgressDeadlineExceeded":
		return Verdict{Failed, "ProgressDeadlineExceeded", message(progress)}
	case updated < wanted:
		return updating(updated, wanted)
	case total > updated:
		return waiting(fmt.Sprintf("%d of %d replicas still run an old template", total-updated, total))
	case total > wanted:
		return waiting(fmt.Sprintf("Scaling down from %d to %d", total, wanted))
	}
	return availability(wanted, total, available)
}

func statefulSet(workload Object) Verdict {
	wanted, total := replicas(workload), count(workload, "replicas")
	updated, available := count(workload, "updatedReplicas"), count(workload, "availableReplicas")
	heldBack, holdsBack := IntAt(workload, "spec", "updateStrategy", "rollingUpdate", "partition")
	if At(workload, "spec", "updateStrategy", "type") == "OnDelete" {
		heldBack, holdsBack = wanted, true
	}
	if updated < wanted-heldBack {
		return updating(updated, wanted-heldBack)
	}
	isBetweenRevisions := TextAt(workload, "status", "currentRevision") != TextAt(workload, "status", "updateRevision")
	if !holdsBack && isBetweenRevisions && total == wanted && available == wanted {
		return waiting("The latest revision isn't the current one yet")
	}
	return availability(wanted, total, available)
}

func daemonSet(workload Object) Verdict {
	wanted, updated := count(workload, "desiredNumberScheduled"), count(workload, "updatedNumberScheduled")
	if updated < wanted && At(workload, "spec", "updateStrategy", "type") != "OnDelete" {
		return updating(updated, wanted)
	}
	return availability(wanted, count(workload, "currentNumberScheduled"), count(workload, "numberAvailable"))
}

func replicaSet(workload Object) Verdict {
	total, labelled := count(workload, "replicas"), count(workload, "fullyLabeledReplicas")
	if failure := holding(workload["status"], "ReplicaFailure"); failure != nil {
		return Verdict{Failed, "ReplicaFailure", message(failure)}
	}
	if labelled < total {
		return waiting(fmt.Sprintf("%d of %d replicas have the template's labels", labelled, total))
	}
	return availability(replicas(workload), total, count(workload, "availableReplicas"))
}

func replicas(workload Object) int {
	if wanted, isSet := IntAt(workload, "spec", "replicas"); isSet {
		return wanted
	}
	return 1
}

func count(workload Object, field string) int {
	number, _ := IntAt(workload, "status", field)
	return number
}

func waiting(message string) Verdict { return Verdict{Progressing, "WaitingForReplicas", message} }

func updating(updated, toUpdate int) Verdict {
	return waiting(fmt.Sprintf("%d of %d replicas run the latest template", updated, toUpdate))
}

func availability(wanted, total, available int) Verdict {
	counted := fmt.Sprintf("%d of %d replicas are available", available, wanted)
	if total == wanted && available == wanted {
		return Verdict{Ready, "AllReplicasReady", counted}
	}
	return waiting(counted)
}
