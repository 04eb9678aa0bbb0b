// Turns a Starter into a Deployment.
package main

import operon "operon.dev/sdk"

// Spec gives the CRD.
type Spec struct {
	Image    string `json:"image" doc:"The container image."`
	Replicas int    `json:"replicas" doc:"How many pods to run." default:"1" schema:"{\"minimum\": 0}"`
}

// Config is the Plugin's own.
type Config struct{}

var plugin = &operon.Plugin[Spec, Config]{
	Description: operon.Description{
		Name:    "starter",
		Version: "0.1.0",
		API:     operon.API{APIVersion: "example.com/v1", Kind: "Starter", Plural: "starters"},
		Writes:  []operon.Kind{operon.Deployment},
	},
	Render: render,
}

func render(parent *operon.Input[Spec, Config]) (operon.Output, error) {
	labels := operon.Object{"app": parent.Metadata.Name}
	deployment := operon.Object{
		"apiVersion": "apps/v1",
		"kind":       "Deployment",
		"metadata":   operon.Object{"name": parent.Metadata.Name},
		"spec": operon.Object{
			"replicas": parent.Spec.Replicas,
			"selector": operon.Object{"matchLabels": labels},
			"template": operon.Object{
				"metadata": operon.Object{"labels": labels},
				"spec":     operon.Object{"containers": []operon.Object{{"name": "app", "image": parent.Spec.Image}}},
			},
		},
	}
	return operon.Output{Children: []operon.Child{{Key: "deployment", Object: deployment}}}, nil
}

func init() { operon.Serve(plugin) }

// The host calls the plugin, and main never runs.
func main() {}
