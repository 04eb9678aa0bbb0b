package main

import (
	"errors"
	"maps"
	"slices"

	operon "operon.dev/sdk"
)

// assess also records the release, and takes it from one stage of hooks to the next.
func assess(parent *input) (operon.Assessment, error) {
	said := assessObjects(parent.Children)
	release, isNew := releaseOf(parent)
	said.Status = Status{&release, sortedKeys(parent.Secrets)}
	if isThrough(release, isNew) {
		return said, nil
	}
	r, err := newRenderer(parent)
	if err != nil {
		return said, err
	}
	// Only a render shows whether there are hooks: the values may name their events.
	release.Version = r.chart.Version
	switch plan, err := r.plan(); {
	case errors.Is(err, errNeeds):
		// The children that were just written have led a template to another lookup, which the next render asks for.
		said.Verdict, said.RequeueAfterSeconds = waitingForHook("The chart is rendered again first"), 1
		said.Status = operon.Object{"release": parent.Status["release"], "generated": parent.Status["generated"]}
	case err != nil:
		return said, err
	case plan.isOthers:
		said.Status = nil
	default:
		release = plan.assessHooks(parent, &said)
	}
	return said, nil
}

// assessObjects finds the parent as ready as the objects that aren't hooks. Each hook gets a verdict too, since the
// host may wait for one that has left the output.
func assessObjects(children map[string]operon.Object) operon.Assessment {
	objects, hooks := map[string]operon.Object{}, map[string]operon.Verdict{}
	for key, child := range children {
		if isHook(child) || (isTidied(child) && operon.Readiness(child).Health == operon.Ready) {
			hooks[key] = operon.Readiness(child)
		} else {
			objects[key] = child
		}
	}
	said := operon.AssessChildren(objects)
	maps.Copy(said.Children, hooks)
	return said
}

// assessHooks returns the release at the stage that it has reached.
func (plan plan) assessHooks(parent *input, said *operon.Assessment) Release {
	release := plan.release
	round, stage := release.round(parent, plan.items)
	verdicts, first := round.verdicts(parent.Children)
	maps.Copy(said.Children, verdicts)
	switch release.Stage = stage; {
	case stage == done:
	case first == "":
		release.Stage, said.RequeueAfterSeconds = stages[slices.Index(stages, stage)+1], 1
		// After the hooks that come first, the children that waited for them are yet to be written.
		if _, release.Stage = release.round(parent, plan.items); release.Stage != done || stage == pre {
			said.Verdict = waitingForHook("The " + round.event + " hooks have run")
		}
	case stage != test || said.Health == operon.Ready:
		said.Verdict = round.blame(first, verdicts)
	}
	if plan.isUnrecorded {
		said.RequeueAfterSeconds = 1
	}
	return release
}
