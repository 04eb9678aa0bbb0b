package main

import (
	"errors"
	"slices"
	"strings"

	operon "operon.dev/sdk"
)

func assess(parent *input) (operon.Assessment, error) {
	ordinary := map[string]operon.Object{}
	for key, child := range parent.Children {
		// A hook that has been tidied away has no annotation to tell it by.
		if operon.At(child, "metadata", "annotations", hookAnnotation) == nil && (child["kind"] != "Job" || len(operon.MapAt(child, "spec")) > 0 || operon.Readiness(child).Health != operon.Ready) {
			ordinary[key] = child
		}
	}
	said := operon.AssessChildren(ordinary)
	// The host may wait for a hook that has left the output.
	for key, child := range parent.Children {
		if ordinary[key] == nil {
			said.Children[key] = operon.Readiness(child)
		}
	}
	release, isNew := releaseOf(parent)
	if said.Status = (Status{&release, sortedKeys(parent.Secrets)}); release.Stage == done && release.Version != "" && !isNew {
		return said, nil
	}
	r, err := newRenderer(parent)
	if err != nil {
		return said, err
	}
	if release.Version = r.chart.Version; !r.mayHaveHooks() {
		release.Stage = done
		return said, nil
	}
	plan, err := r.plan()
	if errors.Is(err, errNeeds) {
		// The children that were just written have led a template to another lookup, which the next render asks for.
		said.Verdict = operon.Verdict{Health: operon.Progressing, Reason: "WaitingForHook", Message: "The chart is rendered again first"}
		said.Status, said.RequeueAfterSeconds = operon.Object{"release": parent.Status["release"], "generated": parent.Status["generated"]}, 1
		return said, nil
	} else if err != nil {
		return said, err
	}
	if release = plan.release; plan.isOthers {
		said.Status = nil
		return said, nil
	}
	round, stage := release.round(parent, plan.items)
	verdicts, first := round.verdicts(parent.Children)
	for key, verdict := range verdicts {
		said.Children[key] = verdict
	}
	switch release.Stage = stage; {
	case stage == done:
	case first == "":
		release.Stage = stages[slices.Index(stages, stage)+1]
		said.RequeueAfterSeconds = 1
		// After the hooks that come first, the children that waited for them are yet to be written.
		if _, release.Stage = release.round(parent, plan.items); release.Stage != done || stage == pre {
			said.Verdict = operon.Verdict{Health: operon.Progressing, Reason: "WaitingForHook", Message: "The " + round.event + " hooks have run"}
		}
	case stage != test || said.Health == operon.Ready:
		said.Verdict = verdicts[first]
		said.Message = "the " + round.event + " hook " + first + ": " + said.Message
	}
	if plan.isUnrecorded {
		said.RequeueAfterSeconds = 1
	}
	return said, nil
}

// mayHaveHooks saves most charts a render in their first assessment.
func (r *renderer) mayHaveHooks() bool {
	events := append([]string{"pre-upgrade", "post-upgrade", "-rollback"}, installHooks...)
	if r.parent.Config.Tests {
		events = append(events, hookAnnotation)
	}
	return mentions(r.chart, events...) || hasText(r.parent.Config.values(r.parent.Spec), hookAnnotation)
}

func hasText(value any, word string) bool {
	for name, inner := range operon.MapAt(value) {
		if strings.Contains(name, word) || hasText(inner, word) {
			return true
		}
	}
	return strings.Contains(operon.TextAt(value), word) || slices.ContainsFunc(operon.ItemsAt(value), func(item any) bool { return hasText(item, word) })
}
