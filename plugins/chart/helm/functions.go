package helm

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/BurntSushi/toml"
	"github.com/Masterminds/sprig/v3"
	"github.com/mitchellh/copystructure"
	prettyyaml "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// functions are those that need nothing of the render.
func functions() template.FuncMap {
	all := sprig.TxtFuncMap()
	delete(all, "env")
	delete(all, "expandenv")
	parseYAML := func(text []byte, into any) error { return yaml.Unmarshal(text, into) }
	maps.Copy(all, template.FuncMap{
		"toYaml":        orEmpty(toYAML),
		"mustToYaml":    toYAML,
		"toYamlPretty":  orEmpty(toPrettyYAML),
		"fromYaml":      tableFrom(parseYAML),
		"fromYamlArray": listFrom(parseYAML),
		"toJson":        orEmpty(toJSON),
		"mustToJson":    toJSON,
		"fromJson":      tableFrom(json.Unmarshal),
		"fromJsonArray": listFrom(json.Unmarshal),
		"toToml":        toTOMLOrWhyNot,
		"mustToToml":    toTOML,
		"fromToml":      tableFrom(toml.Unmarshal),
		"required":      required,
		"getHostByName": func(string) string { return "" },
		"lookup":        func(_, _, _, _ string) Map { return Map{} },
		"dict":          dict(all["dict"].(func(...any) Map)),
		"deepCopy":      deepCopy, "mustDeepCopy": deepCopy,
		// Sprig's give another order each time, which would roll pods.
		"keys":   keys,
		"values": valuesOf,
	})
	return all
}

func required(message string, value any) (any, error) {
	if value == nil || value == "" {
		return nil, errors.New(message)
	}
	return value, nil
}

// dict is quick where a chart misses a key out, and so gives its dot as one. Sprig would print every byte of the chart's
// files into that key, along with an address that makes it useless.
func dict(sprigs func(...any) Map) func(...any) Map {
	return func(pairs ...any) Map {
		for at := 0; at < len(pairs); at += 2 {
			if dot, isDot := pairs[at].(Values); isDot && dot["Capabilities"] != nil {
				pairs[at] = "."
			}
		}
		return sprigs(pairs...)
	}
}

// deepCopy is many times as fast as Sprig's for the tables that charts copy, which are often a template's whole dot.
func deepCopy(original any) (any, error) {
	switch value := original.(type) {
	case nil, string, bool, float64, int, int64, Files, *Capabilities:
		return value, nil
	case Values:
		copied, err := deepCopy(Map(value))
		return Values(copied.(Map)), err
	case Map:
		copied := maps.Clone(value)
		for name, inner := range value {
			var err error
			if copied[name], err = deepCopy(inner); err != nil {
				return copied, err
			}
		}
		return copied, nil
	case []any:
		copied := slices.Clone(value)
		for index, item := range value {
			var err error
			if copied[index], err = deepCopy(item); err != nil {
				return copied, err
			}
		}
		return copied, nil
	}
	return copystructure.Copy(original)
}

func sortedKeys[T any](table map[string]T) []string { return slices.Sorted(maps.Keys(table)) }

func keys(tables ...Map) []string {
	all := []string{}
	for _, table := range tables {
		all = append(all, sortedKeys(table)...)
	}
	return all
}

func valuesOf(table Map) []any {
	all := []any{}
	for _, name := range sortedKeys(table) {
		all = append(all, table[name])
	}
	return all
}

func toYAML(value any) (string, error) {
	text, err := yaml.Marshal(value)
	return strings.TrimSuffix(string(text), "\n"), err
}

func toPrettyYAML(value any) (string, error) {
	var text strings.Builder
	encoder := prettyyaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

func toJSON(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

func toTOML(value any) (string, error) {
	text, err := toml.Marshal(value)
	return string(text), err
}

func toTOMLOrWhyNot(value any) string {
	text, err := toTOML(value)
	if err != nil {
		return err.Error()
	}
	return text
}

func orEmpty(write func(any) (string, error)) func(any) string {
	return func(value any) string {
		if text, err := write(value); err == nil {
			return text
		}
		return ""
	}
}

// tableFrom reports a failure in the table, where charts look for it.
func tableFrom(read func([]byte, any) error) func(string) Map {
	return func(text string) Map {
		table := Map{}
		if err := read([]byte(text), &table); err != nil {
			table["Error"] = err.Error()
		}
		return table
	}
}

func listFrom(read func([]byte, any) error) func(string) []any {
	return func(text string) []any {
		list := []any{}
		if err := read([]byte(text), &list); err != nil {
			return []any{err.Error()}
		}
		return list
	}
}
