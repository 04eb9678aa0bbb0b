package helm

import (
	"regexp"
	"slices"
	"strings"
)

// Capabilities is `.Capabilities`.
type Capabilities struct {
	KubeVersion KubeVersion
	APIVersions VersionSet
	HelmVersion HelmVersion
}

// KubeVersion is the API server's.
type KubeVersion struct{ Version, Major, Minor string }

// HelmVersion is that of the Helm whose behaviour this package has. Some charts tell Helm 3 from 2 by how it prints.
type HelmVersion struct {
	Version           string `json:"version"`
	GitCommit         string `json:"git_commit"`
	GitTreeState      string `json:"git_tree_state"`
	GoVersion         string `json:"go_version"`
	KubeClientVersion string `json:"kube_client_version"`
}

// VersionSet has entries such as apps/v1 and, in a cluster, apps/v1/Deployment.
type VersionSet []string

// Has tells whether the cluster serves it.
func (set VersionSet) Has(name string) bool { return slices.Contains(set, name) }

// GitVersion is an older name of Version.
func (version *KubeVersion) GitVersion() string { return version.Version }

// String leaves out a vendor's suffix.
func (version *KubeVersion) String() string {
	return plainVersion.FindString(version.Version)
}

var plainVersion = regexp.MustCompile(`^v[0-9.]*`)

// NewCapabilities gives those of `helm template` for whatever isn't known.
func NewCapabilities(version string, apis []string) *Capabilities {
	if version == "" {
		version = "v1.34.0"
	}
	if apis == nil {
		apis = slices.Clone(offlineAPIs)
	}
	numbers := append(strings.FieldsFunc(version, func(character rune) bool { return character < '0' || character > '9' }), "", "")
	return &Capabilities{KubeVersion{version, numbers[0], numbers[1]}, apis, HelmVersion{"v4.2.0", "", "clean", "go1.26", "v1.36"}}
}

// offlineAPIs are all that Helm's client knows, whether or not any cluster still serves them.
var offlineAPIs = func() []string {
	apis := []string{"v1"}
	for line := range strings.Lines(`admissionregistration.k8s.io v1 v1alpha1 v1beta1
internal.apiserver.k8s.io v1alpha1
apps v1 v1beta1 v1beta2
authentication.k8s.io v1 v1alpha1 v1beta1
authorization.k8s.io v1 v1beta1
autoscaling v1 v2
batch v1 v1beta1
certificates.k8s.io v1 v1beta1 v1alpha1
coordination.k8s.io v1alpha2 v1beta1 v1
discovery.k8s.io v1 v1beta1
events.k8s.io v1 v1beta1
extensions v1beta1
flowcontrol.apiserver.k8s.io v1 v1beta1 v1beta2 v1beta3
networking.k8s.io v1 v1beta1
node.k8s.io v1 v1alpha1 v1beta1
policy v1 v1beta1
rbac.authorization.k8s.io v1 v1beta1 v1alpha1
resource.k8s.io v1 v1beta2 v1beta1 v1alpha3
scheduling.k8s.io v1alpha2 v1beta1 v1
storage.k8s.io v1beta1 v1 v1alpha1
storagemigration.k8s.io v1beta1
apiextensions.k8s.io v1beta1 v1`) {
		words := strings.Fields(line)
		for _, version := range words[1:] {
			apis = append(apis, words[0]+"/"+version)
		}
	}
	return apis
}()
