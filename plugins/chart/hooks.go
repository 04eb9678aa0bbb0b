package main

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"operon.dev/chart/chance"
	"operon.dev/chart/helm"
	operon "operon.dev/sdk"
)

const (
	hookAnnotation = "helm.sh/hook"
	preDelete      = "pre-delete"
	postDelete     = "post-delete"
)

// The stages of a release, in order.
const (
	pre  = "pre"
	post = "post"
	test = "test"
	done = "done"
)

var (
	stages       = []string{pre, post, test, done}
	installHooks = []string{"pre-install", "post-install"}
	deleteHooks  = []string{preDelete, postDelete}
)

// foreseesHooks tells whether the chart or the config gives any sign of a hook for one of these events.
func (config Config) foreseesHooks(chart *helm.Chart, events ...string) bool {
	if mentions(chart, events...) {
		return true
	}
	values, _ := json.Marshal(config.values(nil))
	return slices.ContainsFunc(append(texts(chart), values), func(text []byte) bool {
		lower := strings.ToLower(string(text))
		return namesEventByAction(lower) || slices.ContainsFunc(events, func(event string) bool { return strings.Contains(lower, event) })
	})
}

// namesEventByAction tells whether the value of a hook's annotation has an action in it that prints something.
func namesEventByAction(text string) bool {
	for _, rest := range strings.Split(text, hookAnnotation)[1:] {
		line, _, _ := strings.Cut(rest, "\n")
		for _, action := range strings.Split(line, "{{")[1:] {
			if !strings.HasPrefix(line, "-") && !silentAction.MatchString(action) {
				return true
			}
		}
	}
	return false
}

var silentAction = regexp.MustCompile(`^-? *(/\*|(if|else|end|with|range)\b)`)

func listIn(object operon.Object, annotation string) []string {
	return strings.FieldsFunc(strings.ToLower(operon.TextAt(object, "metadata", "annotations", annotation)), func(character rune) bool {
		return character == ',' || character == ' ' || character == '\n'
	})
}

func isHook(object operon.Object) bool {
	return operon.At(object, "metadata", "annotations", hookAnnotation) != nil
}

func (one item) isHook() bool { return isHook(one.Object) }

// isTidied tells a Job that has ended and gone. The host shows it with no spec and no annotation, and only while the
// output has that very run.
func isTidied(child operon.Object) bool {
	return child["kind"] == "Job" && len(operon.MapAt(child, "spec")) == 0
}

func waitingForHook(message string) operon.Verdict {
	return operon.Verdict{Health: operon.Progressing, Reason: "WaitingForHook", Message: message}
}

// isTest tells a hook that is for nothing but `helm test`.
func isTest(rendered helm.Rendered) bool {
	events := listIn(rendered.Object, hookAnnotation)
	return len(events) > 0 && !slices.ContainsFunc(events, func(event string) bool { return !strings.HasPrefix(event, test) })
}

// isUnknownHook tells one that Helm leaves out, such as Helm 2's crd-install.
func isUnknownHook(rendered helm.Rendered) bool {
	return slices.ContainsFunc(listIn(rendered.Object, hookAnnotation), func(event string) bool {
		stage, action, _ := strings.Cut(event, "-")
		isOfRelease := (stage == pre || stage == post) && slices.Contains([]string{install, upgrade, rollback, "delete"}, action)
		return !isOfRelease && event != test && event != "test-success"
	})
}

// isRun tells the kinds of hook that Helm waits for. Any other is done once it exists.
func isRun(object operon.Object) bool {
	return (object["kind"] == "Job" && object["apiVersion"] == "batch/v1") || (object["kind"] == "Pod" && object["apiVersion"] == "v1")
}

// hooksFor gives those of any of these events, in the order in which Helm runs them.
func hooksFor(items []item, events ...string) (hooks []item) {
	for _, one := range items {
		if slices.ContainsFunc(listIn(one.Object, hookAnnotation), func(event string) bool { return slices.Contains(events, event) }) {
			hooks = append(hooks, one)
		}
	}
	weight := func(one item) int {
		weight, _ := strconv.Atoi(operon.TextAt(one.Object, "metadata", "annotations", hookAnnotation+"-weight"))
		return weight
	}
	// Helm doesn't wait for a Job to start, so an account of the same weight reaches it in time. Here it must come first.
	rank := func(one item) int { return slices.Index([]bool{false, true}, isRun(one.Object)) }
	slices.SortStableFunc(hooks, func(a, b item) int {
		return cmp.Or(weight(a)-weight(b), rank(a)-rank(b), strings.Compare(operon.TextAt(a.Object, "metadata", "name"), operon.TextAt(b.Object, "metadata", "name")))
	})
	return hooks
}

// round is the hooks of one stage, or of one step of a deletion.
type round struct {
	event string
	hooks []item
	// mark is on the objects that this round makes, and tells them from those that an earlier one left.
	mark string
	// retry is the parent's request for another try. The host heeds it for a Job by itself.
	retry string
}

func newRound(parent *input, items []item, mark string, events ...string) round {
	return round{events[0], hooksFor(items, events...), mark, parent.Metadata.Annotations["operon.dev/retry"]}
}

// round gives the first stage that has hooks, from the release's own on.
func (release Release) round(parent *input, items []item) (round, string) {
	for _, stage := range stages[max(0, slices.Index(stages, release.Stage)) : len(stages)-1] {
		events := []string{stage + "-" + release.Event}
		if stage == test && parent.Config.Tests && release.Event != rollback {
			events = []string{test, "test-success"}
		}
		mark := strconv.Itoa(release.Revision) + "-" + stage + "-" + chance.Digest(release.Chart + release.Spec)[:6]
		if round := newRound(parent, items, mark, events...); len(round.hooks) > 0 {
			return round, stage
		}
	}
	return round{}, done
}

func (round round) markOf(hook item) string {
	if hook.kind.Name == "Pod" && round.retry != "" {
		return round.mark + "-" + chance.Digest(round.retry)[:6]
	}
	return round.mark
}

// children has each hook wait for the one before it, and the first for `after`.
func (round round) children(after []string) (children []operon.Child) {
	for _, hook := range round.hooks {
		operon.MapAt(hook.Object, "metadata", "annotations")[operon.RunAnnotation] = round.markOf(hook)
		goes := slices.Contains(listIn(hook.Object, hookAnnotation+"-delete-policy"), "hook-succeeded") || operon.At(hook.Object, "spec", "ttlSecondsAfterFinished") != nil
		children = append(children, operon.Child{Key: hook.key, Object: hook.Object, After: after, KeepWhenOmitted: !goes, Recreate: true})
		after = []string{hook.key}
	}
	return children
}

// verdicts gives each hook's, and the first that isn't ready. That one's key is empty once the round is over.
func (round round) verdicts(children map[string]operon.Object) (all map[string]operon.Verdict, first string) {
	all = map[string]operon.Verdict{}
	for _, hook := range round.hooks {
		verdict := round.verdict(hook, children[hook.key])
		if all[hook.key] = verdict; first == "" && verdict.Health != operon.Ready {
			first = hook.key
		}
	}
	return all, first
}

func (round round) verdict(hook item, live operon.Object) operon.Verdict {
	verdict := operon.Readiness(live)
	switch {
	case operon.At(live, "metadata", "annotations", operon.RunAnnotation) != round.markOf(hook) && !isTidied(live):
		return waitingForHook("It hasn't started")
	case !isRun(hook.Object):
		return operon.Verdict{Health: operon.Ready, Reason: "Exists", Message: "It exists"}
	case live["kind"] == "Pod" && verdict.Health == operon.Ready && operon.At(live, "status", "phase") != "Succeeded":
		return waitingForHook("It hasn't finished")
	}
	return verdict
}

// blame gives the parent the verdict of one of the hooks.
func (round round) blame(key string, verdicts map[string]operon.Verdict) operon.Verdict {
	verdict := verdicts[key]
	verdict.Message = "the " + round.event + " hook " + key + ": " + verdict.Message
	return verdict
}
