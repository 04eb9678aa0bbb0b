package operon

import "strings"

// Kind is a kind of Kubernetes object.
type Kind struct {
	APIVersion, Name, Plural string
	ClusterScoped            bool
	// RestartPaths are JSON pointers under which a change restarts pods.
	RestartPaths []string
}

// The kinds that most plugins write.
var (
	ConfigMap   = Kind{APIVersion: "v1", Name: "ConfigMap", Plural: "configmaps"}
	Deployment  = Kind{APIVersion: "apps/v1", Name: "Deployment", Plural: "deployments", RestartPaths: podTemplate}
	Job         = Kind{APIVersion: "batch/v1", Name: "Job", Plural: "jobs"}
	Secret      = Kind{APIVersion: "v1", Name: "Secret", Plural: "secrets"}
	Service     = Kind{APIVersion: "v1", Name: "Service", Plural: "services"}
	StatefulSet = Kind{APIVersion: "apps/v1", Name: "StatefulSet", Plural: "statefulsets", RestartPaths: podTemplate}
)

var podTemplate = []string{"/spec/template"}

// API is the kind that a plugin serves.
type API struct {
	APIVersion, Kind, Plural string
	ClusterScoped            bool
	ShortNames               []string
	// Description is what `kubectl explain` says of the kind.
	Description string
	// Columns are as in a CRD's additionalPrinterColumns. Status and age follow them.
	Columns []Object
	// Validations are CEL rules for the whole object, as in x-kubernetes-validations.
	Validations []Object
	// OptionalSpec admits a parent that has no spec.
	OptionalSpec bool
	// Attach is a label selector. With one the kind is someone else's, and each of its objects that matches is a parent.
	Attach string
}

func (api API) crd(spec, status Object) Object {
	group, version := SplitAPIVersion(api.APIVersion)
	schema := Object{
		"type":                     "object",
		"description":              api.Description,
		"properties":               Object{"spec": spec, "status": status},
		"x-kubernetes-validations": api.Validations,
	}
	if !api.OptionalSpec {
		schema["required"] = []string{"spec"}
	}
	columns := append(api.Columns[:len(api.Columns):len(api.Columns)],
		Object{"name": "Status", "type": "string", "jsonPath": `.status.conditions[?(@.type=="Ready")].reason`},
		Object{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
	)
	scope := "Namespaced"
	if api.ClusterScoped {
		scope = "Cluster"
	}
	return Object{
		"apiVersion": "apiextensions.k8s.io/v1",
		"kind":       "CustomResourceDefinition",
		"spec": Object{
			"group": group,
			"names": Object{"kind": api.Kind, "plural": api.Plural, "shortNames": api.ShortNames},
			"scope": scope,
			"versions": []Object{
				{"name": version, "schema": Object{"openAPIV3Schema": schema}, "additionalPrinterColumns": columns},
			},
		},
	}
}

// SplitAPIVersion gives the group, which is empty for the core kinds, and the version.
func SplitAPIVersion(apiVersion string) (group, version string) {
	if group, version, found := strings.Cut(apiVersion, "/"); found {
		return group, version
	}
	return "", apiVersion
}
