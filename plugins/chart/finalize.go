package main

import (
	"errors"

	operon "operon.dev/sdk"
)

// finalize runs the pre-delete hooks. If there are post-delete hooks, it then removes the other children, and runs those.
func finalize(parent *input) (operon.Cleanup, error) {
	said := operon.Cleanup{Verdict: operon.Verdict{Health: operon.Ready, Reason: "Uninstalled", Message: "The hooks have run"}}
	release, isNew := releaseOf(parent)
	if isNew && !hasOrdinaryChild(parent) || (release.Event == install && release.Stage == pre) {
		said.Message = "It was never installed"
		return said, nil
	}
	r, err := newRenderer(parent)
	if err != nil {
		return said, err
	}
	items, err := r.manifest(release)
	if errors.Is(err, errNeeds) {
		return operon.Cleanup{Verdict: said.Verdict, Needs: r.needs}, nil
	} else if err != nil {
		return said, err
	}
	for _, event := range deleteHooks {
		// A hook of both events loses its first mark, so how far it has come goes into the status.
		if event == preDelete && release.Stage == postDelete {
			continue
		}
		round := newRound(parent, items, event, event)
		if release.Stage, said.Status = event, (Status{&release, sortedKeys(parent.Secrets)}); len(round.hooks) == 0 {
			continue
		}
		for _, one := range items {
			if event == postDelete && !one.isHook() && parent.Children[one.key] != nil && !one.isKept() {
				said.Remove = append(said.Remove, one.key)
			}
		}
		if len(said.Remove) > 0 {
			said.Verdict = operon.Verdict{Health: operon.Progressing, Reason: "Removing", Message: "The release's objects go before its post-delete hooks run"}
			return said, nil
		}
		verdicts, first := round.verdicts(parent.Children)
		if first == "" {
			continue
		}
		// The host orders children by `assess`, which knows nothing of these. So each is added when its turn has come.
		for _, child := range round.children(nil) {
			child.After, child.KeepWhenOmitted = nil, false
			if said.Children = append(said.Children, child); child.Key == first {
				break
			}
		}
		said.Verdict = round.blame(first, verdicts)
		break
	}
	return said, nil
}
