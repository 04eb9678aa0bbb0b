package chance

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"

	operon "operon.dev/sdk"
)

// Pair is a rendered object, and the one in the cluster that stands for it, if any.
type Pair struct{ Rendered, Live operon.Object }

// field is a string in an object. A Secret's is decoded, and is under /data whichever way it was written.
type field struct {
	text string
	set  func(string)
}

func isSecret(object operon.Object) bool {
	return object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

// fieldsOf gives them by path. An item of a list goes by its name, if it has one.
func fieldsOf(object operon.Object) map[string]field {
	found := map[string]field{}
	for name, value := range object {
		if name != "status" && (!isSecret(object) || (name != "data" && name != "stringData")) {
			collect(value, "/"+name, func(text string) { object[name] = text }, found)
		}
	}
	if !isSecret(object) {
		return found
	}
	data := operon.MapAt(object, "data")
	for key := range data {
		if plain, err := base64.StdEncoding.DecodeString(operon.TextAt(data, key)); err == nil {
			found["/data/"+key] = field{string(plain), func(text string) { data[key] = encode(text) }}
		}
	}
	collect(object["stringData"], "/data", nil, found)
	return found
}

func collect(value any, path string, set func(string), found map[string]field) {
	switch value := value.(type) {
	case string:
		found[path] = field{value, set}
	case operon.Object:
		for name, inner := range value {
			if name != "managedFields" {
				collect(inner, path+"/"+name, func(text string) { value[name] = text }, found)
			}
		}
	case []any:
		for index, item := range value {
			step := operon.TextAt(item, "name")
			if step == "" {
				step = strconv.Itoa(index)
			}
			collect(item, path+"/"+step, func(text string) { value[index] = text }, found)
		}
	}
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func sortedPaths(fields map[string]field) []string { return slices.Sorted(maps.Keys(fields)) }
