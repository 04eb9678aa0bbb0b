package main

import (
	"cmp"
	"errors"
	"slices"

	operon "operon.dev/sdk"
)

// plan is what a parent should have now.
type plan struct {
	release Release
	items   []item
	// isUnrecorded is true of a new parent with install hooks, until its status says so. Were its other children made
	// before then, a lost status would leave it looking like a restored parent, whose hooks have run.
	isUnrecorded bool
	// isOthers is true of a new parent whose objects run already, under Helm or another tool.
	isOthers bool
}

// showsRelease tells the kinds by which a release that is running is known.
func showsRelease(kind string) bool { return kind == "Service" || slices.Contains(workloads, kind) }

func (r *renderer) plan() (_ plan, err error) {
	release, isNew := releaseOf(r.parent)
	next := plan{release: release}
	next.release.Version = r.chart.Version
	if isNew && hasOrdinaryChild(r.parent) {
		next.release.Stage, isNew = done, false
	}
	if next.items, err = r.manifest(next.release); err != nil || !isNew || r.parent.Printing || len(hooksFor(next.items, installHooks...)) == 0 {
		return next, err
	}
	for _, one := range next.items {
		namespace := operon.TextAt(one.Object, "metadata", "namespace")
		if _, canRead := r.parent.Reads[one.kind.APIVersion+"/"+one.kind.Name]; canRead && showsRelease(one.kind.Name) && !one.isHook() && namespace == r.parent.Metadata.Namespace {
			next.isOthers = len(r.find(operon.Read{Kind: one.kind, Namespace: namespace, Name: operon.TextAt(one.Object, "metadata", "name")})) > 0 || next.isOthers
		}
	}
	switch next.isUnrecorded = !next.isOthers; {
	case !r.needs.IsEmpty():
		err = errNeeds
	case next.isOthers:
		next.release.Stage = done
	case release.Event == adoption:
		// It came from another cluster, through Git.
		next.release.Revision, next.release.Event, next.release.Stage = 1, install, pre
		next.items, err = r.manifest(next.release)
	}
	return next, err
}

func render(parent *input) (operon.Output, error) {
	r, err := newRenderer(parent)
	if err != nil {
		return operon.Output{}, err
	}
	if parent.Coverage == "list" {
		return operon.Output{}, listBranches(r.chart)
	}
	plan, err := r.plan()
	if errors.Is(err, errNeeds) {
		return operon.Output{Needs: r.needs}, nil
	} else if err != nil {
		return operon.Output{}, err
	}
	if hooks := hooksFor(plan.items, deleteHooks...); len(hooks) > 0 && !parent.Printing && !parent.Config.foreseesHooks(r.chart, deleteHooks...) {
		return operon.Output{}, operon.Invalid("%s: only the spec makes this a hook for deletion, so no finalizer would run it. "+
			"An admin can name the event in the chart's values.yaml, or in `values` in the Plugin's config", hooks[0].File)
	}
	round, stage := plan.release.round(parent, plan.items)
	var children []operon.Child
	var keys []string
	for _, one := range plan.items {
		if one.isHook() && !parent.Printing {
			continue
		}
		child := operon.Child{Key: one.key, Object: one.Object, KeepWhenOmitted: one.isKept(), KeepAfterParent: one.isKept()}
		if isAutoscaled(one, plan.items) {
			child.Leave = []string{"/spec/replicas"}
		}
		// A rollback waits for nothing.
		if stage == pre && plan.release.Event != rollback && !parent.Printing {
			child.After = []string{round.hooks[len(round.hooks)-1].key}
		}
		if plan.isUnrecorded {
			child.Object, child.NotYet = nil, "The install is starting"
		}
		children, keys = append(children, child), append(keys, one.key)
	}
	switch {
	case parent.Printing || (plan.isUnrecorded && stage != pre):
	case stage == pre:
		children = append(round.children(nil), children...)
	case stage == test:
		children = append(children, round.children(keys)...)
	default:
		// As in Helm without --wait: the pods may need this hook in order to become ready.
		children = append(children, round.children(nil)...)
	}
	if len(r.foundChildren) > 0 && !isThrough(releaseOf(parent)) {
		if r.askForDeparted(children); !r.needs.IsEmpty() {
			return operon.Output{Needs: r.needs}, nil
		}
	}
	memory := r.memory(plan)
	output := operon.Output{Children: append(memory, children...), Childless: true}
	if !r.mayVary && !slices.ContainsFunc(plan.items, item.isHook) {
		output.Settled, output.IgnoresStatusBut = len(memory) == 0, []string{"release"}
	}
	return output, nil
}

// isAutoscaled tells a workload whose count one of the release's own objects sets. Helm writes only at an upgrade, but
// the host would undo each change.
func isAutoscaled(workload item, items []item) bool {
	return slices.ContainsFunc(items, func(scaler item) bool {
		target := operon.At(scaler.Object, "spec", "scaleTargetRef")
		return operon.TextAt(target, "name") == operon.TextAt(workload.Object, "metadata", "name") &&
			cmp.Or(operon.TextAt(target, "kind"), "Deployment") == workload.kind.Name
	})
}
