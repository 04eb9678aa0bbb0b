package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"operon.dev/chart/helm"
	operon "operon.dev/sdk"
)

// lookup is Helm's. With no name it gives a list, and with no namespace either, that of all namespaces.
func (r *renderer) lookup(apiVersion, name, namespace, object string) (helm.Map, error) {
	r.mayVary = true
	scope, isDeclared := r.parent.Reads[apiVersion+"/"+name]
	switch {
	case r.isBlind:
		return helm.Map{}, nil
	case !isDeclared:
		return nil, fmt.Errorf("the Plugin may not read %s %s. An admin can add that to `reads` in its config", apiVersion, name)
	case scope == "Cluster":
		namespace = ""
	case namespace == "" && object != "":
		return helm.Map{}, nil
	case namespace == "":
		namespace = "*"
	}
	found := r.find(operon.Read{Kind: operon.Kind{APIVersion: apiVersion, Name: name}, Namespace: namespace, Name: object})
	if name == "Secret" && object != "" {
		r.lookedUp[copyName(namespace, object)] = true
		if recalled := r.recall(namespace, object); len(found) == 0 && recalled != nil {
			return recalled, nil
		}
	}
	if object == "" {
		return helm.Map{"apiVersion": apiVersion, "kind": name + "List", "metadata": helm.Map{}, "items": found}, nil
	} else if len(found) == 0 {
		return helm.Map{}, nil
	}
	return found[0].(helm.Map), nil
}

// find gives copies, which a template may change. A child needs no request.
func (r *renderer) find(read operon.Read) []any {
	kind := read.Kind
	for key, child := range r.parent.Children {
		if child["apiVersion"] == kind.APIVersion && child["kind"] == kind.Name &&
			operon.TextAt(child, "metadata", "namespace") == read.Namespace && operon.At(child, "metadata", "name") == read.Name {
			r.foundChildren[key] = read
			return []any{withIntegers(child)}
		}
	}
	return r.request(read)
}

// askForDeparted requests each child that was looked up and isn't rendered, since `assess` isn't shown it otherwise.
func (r *renderer) askForDeparted(rendered []operon.Child) {
	for key, read := range r.foundChildren {
		if !slices.ContainsFunc(rendered, func(child operon.Child) bool { return child.Key == key }) {
			r.request(read)
		}
	}
}

// request gives the host's answer. Until there is one it gives nothing, and notes the need.
func (r *renderer) request(read operon.Read) []any {
	found, kind := []any{}, read.Kind
	if !r.parent.Cluster.Serves(kind.APIVersion, kind.Name) || strings.ContainsAny(read.Name, "/%") {
		return found
	}
	key := strings.Join([]string{kind.APIVersion, kind.Name, read.Namespace, read.Name}, " ")
	objects, isAnswered := r.parent.Related[key]
	if !isAnswered {
		r.needs.Related[key] = read
	}
	for _, object := range objects {
		found = append(found, withIntegers(object))
	}
	return found
}

// withIntegers copies an object with its whole numbers as Kubernetes's client has them, which print with no exponent.
func withIntegers(value any) any {
	switch value := value.(type) {
	case operon.Object:
		copied := make(operon.Object, len(value))
		for name, inner := range value {
			copied[name] = withIntegers(inner)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for index, inner := range value {
			copied[index] = withIntegers(inner)
		}
		return copied
	case float64:
		if whole := int64(value); float64(whole) == value {
			return whole
		}
	}
	return value
}

func sortedKeys[T any](all map[string]T) []string { return slices.Sorted(maps.Keys(all)) }
