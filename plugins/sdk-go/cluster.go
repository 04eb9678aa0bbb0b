package operon

import (
	"fmt"
	"slices"
	"strings"
)

// Cluster is what the host says about the cluster. An older host says nothing.
type Cluster struct {
	// Version is the API server's, such as v1.34.3 or v1.30.4+k3s1. Empty if it is unknown.
	Version string `json:"version"`
	// Kinds are those of the plugin's kinds that are served, such as apps/v1/Deployment. Nil if the host doesn't say.
	Kinds []string `json:"kinds"`
	// APIs are every version and kind that is served, such as apps/v1 and apps/v1/Deployment. Nil with no cluster, or
	// unless the plugin has [Description.Discovers].
	APIs []string `json:"apis"`
}

// Serves tells whether it serves a kind that the plugin writes or reads. If the host doesn't say, every kind counts.
func (cluster Cluster) Serves(apiVersion, kind string) bool {
	return cluster.Kinds == nil || slices.Contains(cluster.Kinds, apiVersion+"/"+kind)
}

// Numbers gives the first two of its version, if that is known.
func (cluster Cluster) Numbers() (major, minor int, isKnown bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(cluster.Version, "v"), "%d.%d", &major, &minor)
	return major, minor, err == nil
}

// IsOlderThan is false if the version is unknown.
func (cluster Cluster) IsOlderThan(major, minor int) bool {
	ownMajor, ownMinor, isKnown := cluster.Numbers()
	return isKnown && (ownMajor < major || (ownMajor == major && ownMinor < minor))
}
