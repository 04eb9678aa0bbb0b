// The chart plugin serves a Helm chart as an API: a parent is a release, and its spec is the values.
package main

import (
	"slices"

	"operon.dev/chart/helm"
	operon "operon.dev/sdk"
)

// Config is the Plugin's.
type Config struct {
	Chart     []byte             `json:"chart,omitempty" doc:"The chart's .tgz. The CLI fills this in from chart:PATH."`
	API       API                `json:"api,omitzero" doc:"The kind to serve. By default it is named after the chart."`
	Values    operon.Object      `json:"values,omitempty" doc:"Values for every parent, over the chart's own and under its spec."`
	Enforce   operon.Object      `json:"enforce,omitempty" doc:"Values that no spec can override."`
	Nulls     []string           `json:"nulls,omitempty" doc:"JSON pointers to the nulls in values and enforce, which a Plugin can't hold. The CLI fills this in."`
	Tests     bool               `json:"tests,omitempty" doc:"Run the chart's tests after each change. A parent is Ready only once they pass."`
	Kinds     []KindConfig       `json:"kinds,omitempty" doc:"Kinds to write, besides those that the templates show."`
	Reads     []KindConfig       `json:"reads,omitempty" doc:"Kinds to look up, besides those that the templates show."`
	Delegates *operon.Delegation `json:"delegates,omitempty" doc:"Rights to hand on, besides those that the chart's roles and bindings show."`
}

// API names the kind that is served.
type API struct {
	APIVersion string   `json:"apiVersion,omitempty"`
	Kind       string   `json:"kind,omitempty"`
	Plural     string   `json:"plural,omitempty"`
	ShortNames []string `json:"shortNames,omitempty"`
}

// KindConfig needs its last two fields only where the guess from the kind's name is wrong.
type KindConfig struct {
	APIVersion    string `json:"apiVersion,omitempty"`
	Kind          string `json:"kind,omitempty"`
	Plural        string `json:"plural,omitempty"`
	ClusterScoped *bool  `json:"clusterScoped,omitempty"`
}

type input = operon.Input[operon.Object, Config]

var plugin = &operon.Plugin[operon.Object, Config]{Describe: describe, Prepare: prepare, Needs: needs, Render: render, Assess: assess, Finalize: finalize}

func init() { operon.Serve(plugin) }

func main() {}

// prepared is what has been made of the config ahead of the call, if anything has.
var prepared struct {
	chart  *helm.Chart
	digest string
}

// prepare leaves any error for the call to meet.
func prepare(config Config) {
	if chart, err := config.open(); err == nil {
		prepared.chart, prepared.digest = chart, config.digest()
		chart.Prepare()
	}
}

// digest is of all that a release depends on, beside the spec.
func (config Config) digest() string {
	if prepared.digest != "" {
		return prepared.digest
	}
	return digest(config.Chart, config.Values, config.Enforce, config.Nulls)
}

func (config Config) open() (*helm.Chart, error) {
	if prepared.chart != nil {
		return prepared.chart, nil
	}
	if len(config.Chart) == 0 {
		return nil, operon.Invalid("chart: is required. Name the plugin as chart:PATH, and the CLI fills it in")
	}
	chart, err := helm.Open(config.Chart)
	if err == nil {
		err = chart.CheckInstallable()
	}
	if err != nil {
		return nil, operon.Invalid("the chart is refused: %v", err)
	}
	return chart, nil
}

// values are those that Helm would be given for this spec.
func (config Config) values(spec operon.Object) helm.Map {
	layers := helm.Copy(helm.Map{"values": config.Values, "enforce": config.Enforce})
	for _, pointer := range config.Nulls {
		var null any
		for _, step := range slices.Backward(helm.PointerSteps(pointer)) {
			null = helm.Map{step: null}
		}
		layers = helm.Layer(layers, operon.MapAt(null))
	}
	return enforced(helm.Layer(operon.MapAt(layers, "values"), spec), operon.MapAt(layers, "enforce"))
}

// enforced merges as [helm.Layer] does, but that an empty map replaces what is there. It would otherwise enforce nothing.
func enforced(values, rules helm.Map) helm.Map {
	merged := helm.Layer(values)
	for name, rule := range rules {
		if merged[name] = rule; len(operon.MapAt(rule)) > 0 {
			merged[name] = enforced(operon.MapAt(values, name), operon.MapAt(rule))
		}
	}
	return merged
}
