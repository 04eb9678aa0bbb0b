package main

import (
	"cmp"
	_ "embed"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"operon.dev/chart/helm"
	operon "operon.dev/sdk"
)

// builtinKinds are Kubernetes's own, one on each line, older versions first. `make generate` writes the file.
//
//go:embed kinds.txt
var builtinKinds string

const apiVersionPattern = `(?:[a-z0-9][a-z0-9.-]*/)?v\d+(?:(?:alpha|beta)\d+)?`

// kinds knows the plural and the scope of a kind, or guesses them.
type kinds struct {
	known []operon.Kind
	// definitions are the CRDs under crds/.
	definitions []operon.Object
}

// kubernetesKinds has no spare capacity, so adding to it makes a copy.
var kubernetesKinds = func() (all []operon.Kind) {
	for line := range strings.Lines(builtinKinds) {
		words := strings.Fields(line)
		all = append(all, operon.Kind{APIVersion: words[0], Name: words[1], Plural: words[2], ClusterScoped: words[3] == "Cluster"})
	}
	return slices.Clip(all)
}()

// plainKinds is quick, and enough for the kinds that a render usually meets.
func plainKinds(config Config) kinds {
	all := kinds{known: kubernetesKinds}
	for _, stated := range slices.Concat(config.Kinds, config.Reads) {
		kind := all.find(stated.APIVersion, stated.Kind)
		if kind.Plural = cmp.Or(stated.Plural, kind.Plural); stated.ClusterScoped != nil {
			kind.ClusterScoped = *stated.ClusterScoped
		}
		all.known = slices.Insert(all.known, 0, kind)
	}
	return all
}

// kindsOf also reads the chart's CRDs.
func kindsOf(chart *helm.Chart, config Config) kinds {
	all := plainKinds(config)
	for _, one := range chart.All() {
		for _, name := range slices.Sorted(maps.Keys(one.Files)) {
			if strings.HasPrefix(name, "crds/") && slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) {
				objects, _ := helm.Objects(name, one.Files[name])
				for _, rendered := range objects {
					all.definitions = append(all.definitions, rendered.Object)
				}
			}
		}
	}
	all.learn(all.definitions)
	return all
}

func (all *kinds) learn(objects []operon.Object) {
	for _, crd := range objects {
		for _, version := range operon.ItemsAt(crd, "spec", "versions") {
			all.known = append(all.known, operon.Kind{
				APIVersion:    operon.TextAt(crd, "spec", "group") + "/" + operon.TextAt(version, "name"),
				Name:          operon.TextAt(crd, "spec", "names", "kind"),
				Plural:        operon.TextAt(crd, "spec", "names", "plural"),
				ClusterScoped: operon.TextAt(crd, "spec", "scope") == "Cluster",
			})
		}
	}
}

func groupOf(apiVersion string) string {
	group, _ := operon.SplitAPIVersion(apiVersion)
	return group
}

func (all kinds) find(apiVersion, name string) operon.Kind {
	kind := operon.Kind{Plural: plural(name), ClusterScoped: strings.HasPrefix(name, "Cluster") && name != "Cluster" ||
		slices.Contains([]string{"GatewayClass", "PodSecurityPolicy", "SecurityContextConstraints", "VolumeSnapshotClass"}, name)}
	if found := slices.IndexFunc(all.known, func(known operon.Kind) bool {
		return known.Name == name && groupOf(known.APIVersion) == groupOf(apiVersion)
	}); found >= 0 {
		kind = all.known[found]
	}
	if kind.APIVersion, kind.Name = apiVersion, name; apiVersion == "apps/v1" && slices.Contains(workloads, name) {
		kind.RestartPaths = operon.Deployment.RestartPaths
	}
	return kind
}

var workloads = []string{"Deployment", "StatefulSet", "DaemonSet"}

func plural(kind string) string {
	switch kind = strings.ToLower(kind); {
	case kind == "securitycontextconstraints":
		return kind
	case len(kind) > 1 && strings.HasSuffix(kind, "y") && !strings.ContainsAny(kind[len(kind)-2:len(kind)-1], "aeiou"):
		return kind[:len(kind)-1] + "ies"
	case slices.ContainsFunc([]string{"s", "x", "z", "ch", "sh"}, func(ending string) bool { return strings.HasSuffix(kind, ending) }):
		return kind + "es"
	}
	return kind + "s"
}

func isAmong(all []operon.Kind, apiVersion, name string) bool {
	return slices.ContainsFunc(all, func(kind operon.Kind) bool { return kind.APIVersion == apiVersion && kind.Name == name })
}

// isKubernetesOwn tells a group in which no CRD can bring a kind that the cluster lacks.
func isKubernetesOwn(apiVersion string) bool {
	group := groupOf(apiVersion)
	return !strings.Contains(group, ".") || strings.Contains("\n"+builtinKinds, "\n"+group+"/")
}

// servedAs gives the version in which Kubernetes has a kind of its own, or nothing.
func servedAs(name string) (apiVersion string) {
	for line := range strings.Lines(builtinKinds) {
		if words := strings.Fields(line); words[1] == name {
			apiVersion = words[0]
		}
	}
	return apiVersion
}

// add leaves out a kind that Kubernetes has removed, and a second version of one kind.
func (all kinds) add(list []operon.Kind, apiVersion, name string) []operon.Kind {
	isTwin := func(kind operon.Kind) bool {
		return kind.Name == name && groupOf(kind.APIVersion) == groupOf(apiVersion)
	}
	isRemoved := isKubernetesOwn(apiVersion) && !strings.Contains("\n"+builtinKinds, "\n"+apiVersion+" "+name+" ")
	if name == "" || isRemoved || slices.ContainsFunc(list, isTwin) {
		return list
	}
	return append(list, all.find(apiVersion, name))
}

// written gives the config's kinds, then those that the trials rendered, then those that the templates spell out.
func (all kinds) written(chart *helm.Chart, tried []helm.Rendered, config Config) (list []operon.Kind) {
	for _, rendered := range tried {
		all.learn([]operon.Object{rendered.Object})
	}
	for _, stated := range config.Kinds {
		list = append(list, all.find(stated.APIVersion, stated.Kind))
	}
	for _, rendered := range tried {
		list = all.add(list, operon.TextAt(rendered.Object, "apiVersion"), operon.TextAt(rendered.Object, "kind"))
	}
	patterns := newPatterns()
	for _, one := range chart.All() {
		for _, name := range slices.Sorted(maps.Keys(one.Templates)) {
			for document := range strings.SplitSeq(string(one.Templates[name]), "\n---") {
				if !config.Tests && patterns.test.MatchString(document) {
					continue
				}
				for _, found := range patterns.spelledOut(document) {
					list = all.add(list, found[0], found[1])
				}
			}
		}
	}
	slices.SortFunc(list, func(a, b operon.Kind) int {
		return cmp.Or(strings.Compare(a.APIVersion, b.APIVersion), strings.Compare(a.Name, b.Name))
	})
	return list
}

type patterns struct{ apiVersion, kind, test *regexp.Regexp }

func newPatterns() patterns {
	word := func(pattern string) *regexp.Regexp {
		return regexp.MustCompile(`(?:^|[\s"'}])(` + pattern + `)(?:$|[\s"'{])`)
	}
	return patterns{word(apiVersionPattern), word(`[A-Z][A-Za-z0-9]+`), regexp.MustCompile(`helm\.sh/hook["']?: *["']?test[\w-]*["']?\s*\n`)}
}

// spelledOut gives the apiVersions and kinds in the unindented lines of one document's template.
func (patterns patterns) spelledOut(document string) (found [][2]string) {
	var versions, names []string
	for line := range strings.Lines(document) {
		if _, rest, isAfterAction := strings.Cut(line, "}}"); isAfterAction && strings.HasPrefix(line, "{{") {
			line = rest
		}
		line, _, _ = strings.Cut(line, " #")
		if text, is := strings.CutPrefix(line, "apiVersion:"); is {
			versions = append(versions, captures(patterns.apiVersion, text)...)
		} else if text, is := strings.CutPrefix(line, "kind:"); is {
			names = append(names, captures(patterns.kind, text)...)
			switch isChosen := strings.Contains(text, "{{"); {
			case isChosen && strings.Contains(document, "containers:"):
				names = append(names, workloads...)
			case isChosen && strings.Contains(document, "\nroleRef:"):
				names = append(names, "RoleBinding", "ClusterRoleBinding")
			case isChosen && strings.Contains(document, "\nrules:"):
				names = append(names, "Role", "ClusterRole")
			}
		}
	}
	for _, name := range names {
		for _, version := range versions {
			if isKubernetesOwn(version) || servedAs(name) == "" || !slices.ContainsFunc(versions, isKubernetesOwn) {
				found = append(found, [2]string{version, name})
			}
		}
		if len(versions) == 0 || slices.ContainsFunc(versions, isKubernetesOwn) {
			found = append(found, [2]string{servedAs(name), name})
		}
	}
	return found
}

func captures(pattern *regexp.Regexp, text string) (all []string) {
	for _, found := range pattern.FindAllStringSubmatch(text, -1) {
		all = append(all, found[1])
	}
	return all
}

// read gives the config's kinds, and those that a `lookup` names.
func (all kinds) read(chart *helm.Chart, config Config) (list []operon.Kind) {
	for _, stated := range config.Reads {
		list = append(list, all.find(stated.APIVersion, stated.Kind))
	}
	call := regexp.MustCompile(`\blookup\s+(?:"([^"]*)"|\(.*?\)|\S+)\s+"(\w+)"`)
	for _, action := range slices.Sorted(slices.Values(actions(chart, "lookup"))) {
		for _, found := range call.FindAllStringSubmatch(action, -1) {
			list = all.add(list, cmp.Or(found[1], servedAs(found[2])), found[2])
		}
	}
	return list
}

// apis gives the capabilities of a cluster that serves these kinds.
func (all kinds) apis() (apis []string) {
	for _, kind := range all.known {
		apis = append(apis, kind.APIVersion, kind.APIVersion+"/"+kind.Name)
	}
	return apis
}

// mentionedAPIs gives those of other operators that the chart may ask about.
func mentionedAPIs(chart *helm.Chart) (apis []string) {
	quoted := regexp.MustCompile(`"(` + apiVersionPattern + `(?:/\w+)?)"`)
	for _, action := range actions(chart, "/v") {
		apis = append(apis, slices.DeleteFunc(captures(quoted, action), isKubernetesOwn)...)
	}
	return apis
}
