package main

import (
	"encoding/base64"
	"strconv"
	"strings"

	"operon.dev/chart/chance"
	operon "operon.dev/sdk"
)

// A parent has one child that Helm wouldn't make, if its chart depends on anything besides its values: a Secret with
// what it must not forget when an object is deleted, or when a backup drops its status. Being in a Secret also has the
// host mask each random value, wherever the chart puts it.
const memoryKey = "operon.memory"

// renewAnnotation is on a parent: each new value has its keys and certificates made anew.
const renewAnnotation = "operon.dev/renew"

const (
	revisionEntry = "revision"
	renewedEntry  = "renewed"
	// copyPrefix is for the values of a Secret that the chart both writes and looks up.
	copyPrefix = "copy."
	// maxCopied passes over files, so that the memory stays far below the size of a Secret.
	maxCopied = 8 << 10
)

func plainData(secret operon.Object) map[string]string {
	data := map[string]string{}
	for name := range operon.MapAt(secret, "data") {
		plain, _ := base64.StdEncoding.DecodeString(operon.TextAt(secret, "data", name))
		data[name] = string(plain)
	}
	for name := range operon.MapAt(secret, "stringData") {
		data[name] = operon.TextAt(secret, "stringData", name)
	}
	return data
}

func remembered(parent *input) map[string]string { return plainData(parent.Children[memoryKey]) }

func copyName(namespace, secret string) string {
	return copyPrefix + chance.Digest(namespace+"/"+secret) + "."
}

// recall gives one of the chart's own Secrets as it was before someone deleted it, or nil.
func (r *renderer) recall(namespace, name string) operon.Object {
	data := operon.Object{}
	for entry, value := range remembered(r.parent) {
		if key, isIts := strings.CutPrefix(entry, copyName(namespace, name)); isIts {
			data[key] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	if len(data) == 0 {
		return nil
	}
	return operon.Object{"apiVersion": "v1", "kind": "Secret", "metadata": operon.Object{"name": name, "namespace": namespace}, "data": data}
}

// memory gives the child, unless there is nothing to remember.
func (r *renderer) memory(plan plan) []operon.Child {
	if _, mayWrite := r.parent.Writes["v1/Secret"]; !mayWrite || r.parent.Printing {
		return nil
	}
	data := operon.Object{}
	add := func(name, value string) { data[name] = base64.StdEncoding.EncodeToString([]byte(value)) }
	for name, value := range r.drawn {
		add(name, value)
	}
	for _, one := range plan.items {
		prefix := copyName(operon.TextAt(one.Object, "metadata", "namespace"), operon.TextAt(one.Object, "metadata", "name"))
		if one.kind.Name != "Secret" || !r.lookedUp[prefix] {
			continue
		}
		for key, value := range plainData(one.Object) {
			if len(value) <= maxCopied && len(prefix+key) <= 253 {
				add(prefix+key, value)
			}
		}
	}
	// Most charts only tell an install from an upgrade, and for those this changes just once.
	if revision := plan.release.Revision; revision > 1 && mentions(r.chart, "Release.Revision") {
		add(revisionEntry, strconv.Itoa(revision))
	} else if revision > 1 && mentions(r.chart, "IsInstall", "IsUpgrade") {
		add(revisionEntry, "2")
	}
	if renewal := r.parent.Metadata.Annotations[renewAnnotation]; renewal != "" {
		add(renewedEntry, chance.Digest(renewal))
	}
	if len(data) == 0 && r.parent.Children[memoryKey] == nil {
		return nil
	}
	metadata := operon.Object{"name": r.parent.Metadata.Name + "-" + r.parent.Plugin + "-memory"}
	secret := operon.Object{"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
	return []operon.Child{{Key: memoryKey, Object: secret, KeepWhenOmitted: true}}
}
