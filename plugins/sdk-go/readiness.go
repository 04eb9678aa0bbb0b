package operon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	gatewayAPI = "gateway.networking.k8s.io"
	unseen     = "Its controller hasn't seen the latest change"
)

// AssessChildren finds the parent as ready as its least ready child.
func AssessChildren(children map[string]Object) Assessment {
	verdicts, counts := map[string]Verdict{}, map[int]bool{}
	for key, child := range children {
		verdicts[key] = Readiness(child)
		if count, hasCount := IntAt(child, "spec", "replicas"); hasCount {
			counts[count] = true
		}
	}
	return Assessment{Verdict: LeastReady(verdicts), Children: verdicts, Idle: len(counts) == 1 && counts[0]}
}

// LeastReady gives the first of the worst verdicts, with its key.
func LeastReady(verdicts map[string]Verdict) Verdict {
	least := Verdict{Ready, "ChildrenReady", "Every child is ready"}
	for _, key := range slices.Sorted(maps.Keys(verdicts)) {
		if verdict := verdicts[key]; verdict.Health > least.Health {
			least = Verdict{verdict.Health, verdict.Reason, key + ": " + verdict.Message}
		}
	}
	return least
}

// Readiness judges a child from its status, by the rules that every SDK has, which follow kstatus's. A child isn't
// ready while it is being deleted, its controller is behind, or it is Reconciling or Stalled. After that its kind's
// rule decides, or else its Ready condition. One that has neither is ready.
func Readiness(child Object) Verdict {
	group, _ := SplitAPIVersion(TextAt(child, "apiVersion"))
	kind, status := group+"/"+TextAt(child, "kind"), child["status"]
	// It stays ready while it is being tidied away.
	if kind == "batch/Job" && holding(status, "Complete") != nil {
		return Verdict{Ready, "JobComplete", "It has completed"}
	}
	if At(child, "metadata", "deletionTimestamp") != nil {
		return Verdict{Progressing, "Terminating", "It is being deleted"}
	}

	seen, hasSeen := IntAt(status, "observedGeneration")
	latest, hasLatest := IntAt(child, "metadata", "generation")
	isBehind, workload := hasSeen && hasLatest && seen != latest, workloadRule(kind)
	// A workload's controller always says which generation it has seen.
	switch isUnseen := isBehind || !hasSeen; {
	case kind == "apps/Deployment" && isUnseen:
		return waiting("The Deployment controller hasn't seen the latest change")
	case workload != nil && isUnseen:
		return waiting(unseen)
	case isBehind:
		return awaitingController(unseen)
	}

	for _, found := range ItemsAt(status, "conditions") {
		switch name := TextAt(found, "type"); {
		case (name != "Reconciling" && name != "Stalled") || At(found, "status") != "True":
		case isOutdated(child, found):
			return awaitingController(unseen)
		case name == "Stalled":
			return Verdict{Failed, "Stalled", message(found)}
		default:
			return Verdict{Progressing, "WaitingForChild", message(found)}
		}
	}
	if workload != nil {
		return workload(child)
	}
	return byKind(child, group, kind)
}

func byKind(child Object, group, kind string) Verdict {
	status := child["status"]
	switch kind {
	case "batch/Job":
		if failure := holding(status, "Failed"); failure != nil {
			return Verdict{Failed, "JobFailed", message(failure)}
		}
		return Verdict{Progressing, "WaitingForJob", "It hasn't finished"}
	case "/Pod":
		return pod(status)
	case "/PersistentVolumeClaim":
		return claim(status)
	case "apiextensions.k8s.io/CustomResourceDefinition":
		return definition(child)
	case "apiregistration.k8s.io/APIService":
		return once(child, "Available")
	case gatewayAPI + "/GatewayClass":
		return once(child, "Accepted")
	case gatewayAPI + "/Gateway":
		return once(child, "Accepted", "Programmed")
	}
	if group == gatewayAPI && strings.HasSuffix(kind, "Route") {
		return route(child)
	}
	ready := condition(status, "Ready")
	if ready == nil && group != "cert-manager.io" && group != "external-secrets.io" {
		return Verdict{Ready, "Exists", "It exists"}
	}
	return cmp.Or(awaited(child, status, "Ready"), Verdict{Ready, "Ready", message(ready)})
}

func pod(status any) Verdict {
	switch At(status, "phase") {
	case "Succeeded":
		return Verdict{Ready, "PodSucceeded", "It has completed"}
	case "Failed":
		// The pod's own message is about an eviction or a deadline, which also explains how its containers ended.
		return Verdict{Failed, "PodFailed", cmp.Or(message(status), badExit(status), "It has failed")}
	}
	if ready := holding(status, "Ready"); ready != nil {
		return Verdict{Ready, "Ready", message(ready)}
	}
	for _, container := range ItemsAt(status, "containerStatuses") {
		if At(container, "state", "waiting", "reason") == "CrashLoopBackOff" {
			return Verdict{Failed, "CrashLoopBackOff", "The container " + TextAt(container, "name") + " keeps crashing"}
		}
	}
	why := condition(status, "PodScheduled")
	if At(why, "status") != "False" {
		why = condition(status, "Ready")
	}
	if why == nil {
		return Verdict{Progressing, "WaitingForChild", "It hasn't started"}
	}
	return Verdict{Progressing, "WaitingForChild", message(why)}
}

func badExit(status any) string {
	for _, container := range slices.Concat(ItemsAt(status, "initContainerStatuses"), ItemsAt(status, "containerStatuses")) {
		end := At(container, "state", "terminated")
		if code, _ := IntAt(end, "exitCode"); code != 0 {
			reason := cmp.Or(TextAt(end, "reason"), "Error")
			return fmt.Sprintf("The container %s exited with code %d (%s)", TextAt(container, "name"), code, reason)
		}
	}
	return ""
}

func claim(status any) Verdict {
	switch At(status, "phase") {
	case "Bound":
		return Verdict{Ready, "VolumeBound", "It has a volume"}
	case "Lost":
		return Verdict{Failed, "VolumeLost", "Its volume is gone"}
	}
	return Verdict{Progressing, "WaitingForVolume", "It has no volume yet"}
}

func definition(crd Object) Verdict {
	for _, name := range []string{"NamesAccepted", "Established"} {
		if found := condition(crd["status"], name); At(found, "status") == "False" && At(found, "reason") != "Installing" {
			return Verdict{Failed, "NotEstablished", message(found)}
		}
	}
	return once(crd, "Established")
}

func route(route Object) Verdict {
	identity := func(parent any) [4]string {
		namespace := cmp.Or(TextAt(parent, "namespace"), TextAt(route, "metadata", "namespace"))
		return [4]string{TextAt(parent, "name"), namespace, TextAt(parent, "sectionName"), fmt.Sprint(At(parent, "port"))}
	}
	wanted, reports := ItemsAt(route, "spec", "parentRefs"), ItemsAt(route, "status", "parents")
	isFrom := func(report, parent any) bool { return identity(At(report, "parentRef")) == identity(parent) }
	for _, parent := range wanted {
		if !slices.ContainsFunc(reports, func(report any) bool { return isFrom(report, parent) }) {
			return awaitingController("It has no status from " + TextAt(parent, "name") + " yet")
		}
	}
	if len(reports) == 0 {
		return awaitingController("It has no status from its parent yet")
	}
	for _, report := range reports {
		// The report of a parent that the route has left stays for good if that parent's controller has gone.
		counts := len(wanted) == 0 || slices.ContainsFunc(wanted, func(parent any) bool { return isFrom(report, parent) })
		if wait := awaited(route, report, "Accepted", "ResolvedRefs"); counts && wait.Health != Ready {
			return wait
		}
	}
	return Verdict{Ready, "Ready", "Every parent has accepted it"}
}

// once is ready once all these conditions hold.
func once(child Object, names ...string) Verdict {
	return cmp.Or(awaited(child, child["status"], names...), Verdict{Ready, "Ready", "It is " + strings.Join(names, " and ")})
}

// awaited gives the wait for the first of these conditions that doesn't hold for the child's latest generation, or
// else the zero verdict.
func awaited(child Object, status any, names ...string) Verdict {
	for _, name := range names {
		switch found := condition(status, name); {
		case found == nil:
			return awaitingController("It has no " + name + " condition yet")
		case isOutdated(child, found):
			return awaitingController(unseen)
		case At(found, "status") != "True":
			return Verdict{Progressing, "WaitingForChild", message(found)}
		}
	}
	return Verdict{}
}

func awaitingController(message string) Verdict {
	return Verdict{Progressing, "WaitingForController", message}
}

// Generations start at 1, so a 0 comes from a controller that doesn't keep track.
func isOutdated(child Object, condition any) bool {
	seen, _ := IntAt(condition, "observedGeneration")
	latest, _ := IntAt(child, "metadata", "generation")
	return 0 < seen && seen < latest
}

func condition(status any, name string) any {
	for _, found := range ItemsAt(status, "conditions") {
		if At(found, "type") == name {
			return found
		}
	}
	return nil
}

func holding(status any, name string) any {
	if found := condition(status, name); At(found, "status") == "True" {
		return found
	}
	return nil
}

// The reason stands in for a message that is missing.
func message(condition any) string {
	return cmp.Or(TextAt(condition, "message"), TextAt(condition, "reason"))
}
