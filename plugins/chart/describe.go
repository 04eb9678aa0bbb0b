package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"operon.dev/chart/chance"
	"operon.dev/chart/helm"
	operon "operon.dev/sdk"
)

// The release of a trial. Whatever has one of these names in it differs from parent to parent.
const (
	trialName      = "trial-release"
	trialNamespace = "trial-namespace"
)

func describe(config Config, said *operon.Description) error {
	chart, err := config.open()
	if err != nil {
		return err
	}
	kinds := kindsOf(chart, config)
	usual, faults, err := trial(chart, config.values(nil), helm.NewCapabilities("", kinds.apis()))
	if err != nil {
		return operon.Invalid("the chart is refused: %v", err)
	}
	// A chart can't say which rights it needs, so it is also tried with all of its switches on.
	generous, _, _ := trial(chart, config.values(switchedOn(chart)), helm.NewCapabilities("", append(kinds.apis(), mentionedAPIs(chart)...)))
	if !config.Tests {
		usual, generous = slices.DeleteFunc(usual, isTest), slices.DeleteFunc(generous, isTest)
	}
	objects := slices.Concat(usual, generous)

	said.Name, said.Version = pluginName(chart.Name), chart.Version
	said.API, said.Status = config.api(chart), Status{}
	said.SpecSchema, said.LooseSchema = specSchema(chart), true
	said.Writes, said.Reads = kinds.written(chart, objects, config), kinds.read(chart, config)
	if config.foreseesHooks(chart, installHooks...) {
		said.Reads = append(said.Reads, slices.DeleteFunc(slices.Clone(said.Writes), func(kind operon.Kind) bool { return !showsRelease(kind.Name) })...)
	}
	said.Delegates = delegation(objects, config.Delegates)
	said.GeneratesSecrets = hasAction(chart, `\b(rand[A-Z]\w+|uuidv4|shuffle|bcrypt|htpasswd|encryptAES|gen(CA|SelfSigned|Signed|Private)\w*)\b`)
	if said.GeneratesSecrets || mentions(chart, "Release.Revision", "IsInstall", "IsUpgrade") {
		said.Writes = kinds.add(said.Writes, "v1", "Secret")
	}
	if said.GeneratesSecrets && mentions(chart, hookAnnotation) {
		// What a hook of Helm's drew may be only in the object that it left.
		said.Reads = kinds.add(said.Reads, "v1", "Secret")
	}
	said.Finalizes = config.foreseesHooks(chart, deleteHooks...)
	said.OwnLabels, said.Discovers = true, mentions(chart, "APIVersions")
	for _, fault := range faults {
		said.Warnings = append(said.Warnings, "with its default values, "+fault.Error())
	}
	said.Prerequisites = kinds.definitions
	said.Unsupported = unsupported(chart, usual, said.Writes)
	return nil
}

// trial also gives why each file that failed did. It fails itself only for a chart that no values could render.
func trial(chart *helm.Chart, given helm.Map, capabilities *helm.Capabilities) ([]helm.Rendered, []error, error) {
	resolved, values, err := chart.Resolve(given)
	if err != nil {
		return nil, nil, err
	}
	constant := func() string { return "" }
	functions := chance.New(chance.Source{Seed: constant, File: constant, RSAKey: func(string) string { return "" }}).Functions()
	maps.Copy(functions, template.FuncMap{
		"required": func(_ string, value any) any {
			if value == nil || value == "" {
				return "required"
			}
			return value
		},
		"fail":     func(string) string { return "" },
		"bcrypt":   func(string) string { return "" },
		"htpasswd": func(_, _ string) string { return "" },
	})
	engine := helm.NewEngine(resolved, functions)
	engine.Release = helm.Release{Name: trialName, Namespace: trialNamespace, Revision: 1}
	engine.Capabilities, engine.Tolerant = capabilities, true
	objects, err := engine.Render(values)
	return objects, engine.PassedOver, err
}

// switchedOn gives values that turn on each feature that is off by default, in the subcharts too.
func switchedOn(chart *helm.Chart) helm.Map {
	var on func(defaults helm.Map, isRBAC bool) helm.Map
	on = func(defaults helm.Map, isRBAC bool) helm.Map {
		values := helm.Map{}
		for name, value := range defaults {
			if table, isTable := value.(helm.Map); isTable {
				values[name] = on(table, name == "rbac")
			} else if value == false && (isRBAC || name == "enabled" || name == "create") {
				values[name] = true
			}
		}
		return values
	}
	var whole func(chart *helm.Chart) helm.Map
	whole = func(chart *helm.Chart) helm.Map {
		defaults, _ := chart.Defaults()
		inner := helm.Map{}
		for _, subchart := range chart.Subcharts {
			inner[subchart.Name] = whole(subchart)
		}
		return helm.Layer(inner, on(defaults, false))
	}
	named, _ := chart.WithAliases()
	return whole(named)
}

func (config Config) api(chart *helm.Chart) operon.API {
	kind := ""
	for word := range strings.SplitSeq(pluginName(chart.Name), "-") {
		kind += strings.ToUpper(word[:1]) + word[1:]
	}
	if kind[0] <= '9' {
		kind = "Chart" + kind
	}
	kind = cmp.Or(config.API.Kind, kind)
	return operon.API{
		APIVersion:   cmp.Or(config.API.APIVersion, "charts.operon.dev/v1alpha1"),
		Kind:         kind,
		Plural:       cmp.Or(config.API.Plural, plural(kind)),
		ShortNames:   config.API.ShortNames,
		Description:  cmp.Or(chart.Description, "A release of the chart "+chart.Name+"."),
		OptionalSpec: true,
		Columns:      []operon.Object{{"name": "Chart", "type": "string", "jsonPath": ".status.release.version"}},
		Validations: []operon.Object{
			{"rule": "self.metadata.name.size() <= 53", "message": "metadata.name is the release's, so it must be at most 53 characters"},
		},
	}
}

// pluginName is also how `operon adopt --helm` knows the Plugin of a release.
func pluginName(chart string) string {
	name := strings.Join(regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(chart), -1), "-")
	return cmp.Or(strings.TrimRight(name[:min(len(name), 54)], "-"), "chart")
}

// texts are all that may be run as a template: values and files can be, through `tpl`.
func texts(chart *helm.Chart) (all [][]byte) {
	for _, one := range chart.All() {
		all = slices.AppendSeq(append(all, one.ValuesFile), maps.Values(one.Templates))
		for name, content := range one.Files {
			if path.Ext(name) != ".md" && !strings.HasPrefix(name, "crds/") {
				all = append(all, content)
			}
		}
	}
	return all
}

func mentions(chart *helm.Chart, words ...string) bool {
	return slices.ContainsFunc(texts(chart), func(text []byte) bool {
		return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(text, []byte(word)) })
	})
}

// actions are the texts between `{{` and `}}` that have one of these words in them.
func actions(chart *helm.Chart, words ...string) (all []string) {
	for _, text := range texts(chart) {
		for _, rest := range strings.Split(string(text), "{{")[1:] {
			action, _, _ := strings.Cut(rest, "}}")
			if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(action, word) }) && !strings.HasPrefix(strings.TrimLeft(action, "- "), "/*") {
				all = append(all, action)
			}
		}
	}
	return all
}

func hasAction(chart *helm.Chart, pattern string) bool {
	return slices.ContainsFunc(actions(chart, "rand", "uuid", "shuffle", "crypt", "htpasswd", "gen"), regexp.MustCompile(pattern).MatchString)
}

// unsupported names what would stop every parent that keeps the defaults.
func unsupported(chart *helm.Chart, usual []helm.Rendered, writes []operon.Kind) (all []string) {
	for _, one := range chart.All() {
		if _, err := one.CompileSchema(); err != nil {
			all = append(all, err.Error())
		}
	}
	if hasAction(chart, `genPrivateKey\s+"dsa"`) {
		all = append(all, `genPrivateKey "dsa" isn't supported; rsa, ecdsa and ed25519 are`)
	}
	for _, rendered := range usual {
		object, refuse := rendered.Object, func(format string, arguments ...any) {
			all = append(all, rendered.File+": "+fmt.Sprintf(format, arguments...))
		}
		apiVersion, kind := operon.TextAt(object, "apiVersion"), operon.TextAt(object, "kind")
		if kind != "" && apiVersion != "" && !isAmong(writes, apiVersion, kind) {
			refuse("%s %s isn't supported: Kubernetes has removed it, or the chart has that kind in another version too", apiVersion, kind)
		}
		for _, field := range []string{"finalizers", "ownerReferences"} {
			if len(operon.ItemsAt(object, "metadata", field)) > 0 {
				refuse("metadata.%s isn't supported", field)
			}
		}
		if isRole(object) && (object["aggregationRule"] != nil || slices.ContainsFunc(operon.ItemsAt(object, "rules"), leadsToAnyRight)) {
			refuse("a %s that aggregates others, or may `escalate` or `bind` roles, isn't supported, since that leads to any right. Apply it yourself, and turn it off in the values", kind)
		}
	}
	return all
}
