package main

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
)

// adoptedAnnotation is on a parent that `operon adopt --helm` wrote, and has the revision of Helm's last record.
const adoptedAnnotation = "operon.dev/helm-revision"

// The events that lead to a release. Hooks are named after the first three.
const (
	install  = "install"
	upgrade  = "upgrade"
	rollback = "rollback"
	adoption = "adoption"
)

// Status is the plugin's part of a parent's.
type Status struct {
	Release   *Release `json:"release" doc:"What Helm would have on record."`
	Generated []string `json:"generated,omitempty" doc:"The names of the generated secrets that the chart's random values come from."`
}

// Release is one state of a parent. Each change of the chart or of the values makes another, as `helm upgrade` does.
type Release struct {
	Step
	Version string `json:"version,omitempty" doc:"The chart's version."`
	Stage   string `json:"stage,omitempty" doc:"The hooks that are running: pre, post or test; or done."`
	Highest int    `json:"highest,omitempty" doc:"The highest revision so far, while a rollback has gone below it."`
	Adopted string `json:"adopted,omitempty" doc:"The revision that Helm had reached, if the parent was adopted."`
	// Going back to one of these is a rollback, and runs no upgrade hook.
	Earlier []Step `json:"earlier,omitempty" doc:"The last release of each earlier chart and config."`
}

// Step is what a render depends on, of a release.
type Step struct {
	Revision int    `json:"revision,omitempty" doc:"The chart's .Release.Revision."`
	Event    string `json:"event,omitempty" doc:"install, upgrade, rollback or adoption."`
	Chart    string `json:"chart,omitempty" doc:"A digest of the chart and the config's values."`
	Spec     string `json:"spec,omitempty" doc:"A digest of the spec."`
}

const keptSteps = 4

func digest(archive []byte, values ...any) string {
	hash := sha256.New()
	hash.Write(archive)
	_ = json.NewEncoder(hash).Encode(values)
	return hex.EncodeToString(hash.Sum(nil)[:6])
}

// releaseOf gives the release that the parent is to have. isNew is true if it has no record of any.
func releaseOf(parent *input) (release Release, isNew bool) {
	var last Release
	if text, err := json.Marshal(parent.Status["release"]); err == nil {
		_ = json.Unmarshal(text, &last)
	}
	now := Step{1, install, parent.Config.digest(), digest(nil, parent.Spec)}
	// A parent that is restored from a backup has no status.
	if revision, err := strconv.Atoi(remembered(parent)[revisionEntry]); err == nil && last.Revision == 0 {
		now.Revision, now.Event = revision, upgrade
	}
	adopted := parent.Metadata.Annotations[adoptedAnnotation]
	if revision, err := strconv.Atoi(adopted); err == nil && adopted != last.Adopted {
		now.Revision, now.Event = max(revision, now.Revision), adoption
		return Release{Step: now, Stage: done, Adopted: adopted}, last.Revision == 0
	} else if last.Revision == 0 {
		return Release{Step: now, Stage: pre, Adopted: adopted}, true
	}
	return last.followedBy(now), false
}

// isThrough tells a release that has been through its hooks. Any other is rendered to be assessed.
func isThrough(release Release, isNew bool) bool {
	return release.Stage == done && release.Version != "" && !isNew
}

func (last Release) followedBy(now Step) Release {
	next := last
	next.Chart, next.Spec = now.Chart, now.Spec
	// An install whose hooks haven't succeeded is tried again, where Helm would need it uninstalled first.
	if next.Step == last.Step || (last.Event == install && (last.Stage == pre || last.Stage == post)) {
		return next
	}
	highest := max(last.Revision, last.Highest)
	next.Revision, next.Highest, next.Event, next.Stage = highest+1, 0, upgrade, pre
	if at := slices.IndexFunc(last.Earlier, func(step Step) bool { return step.Chart == now.Chart }); at >= 0 {
		if next.Event, next.Earlier = rollback, last.Earlier[:at]; last.Earlier[at].Spec == now.Spec {
			next.Revision, next.Highest = last.Earlier[at].Revision, highest
		}
	} else if now.Chart != last.Chart {
		next.Earlier = append(slices.Clone(last.Earlier[max(0, len(last.Earlier)-keptSteps+1):]), last.Step)
	}
	return next
}

// keepsSpec tells whether the spec is as it was under the chart before.
func (release Release) keepsSpec() bool {
	last := len(release.Earlier) - 1
	return release.Event == rollback || (last >= 0 && release.Earlier[last].Spec == release.Spec)
}

func hasOrdinaryChild(parent *input) bool {
	for key, child := range parent.Children {
		if key != memoryKey && !isHook(child) {
			return true
		}
	}
	return false
}
