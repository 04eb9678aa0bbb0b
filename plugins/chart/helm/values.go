package helm

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// Values is the type of `.Values` and of a template's outermost dot. Charts call its methods.
type Values map[string]any

// AsMap gives the same table as a plain one.
func (values Values) AsMap() Map { return values }

// YAML gives the values as text.
func (values Values) YAML() (string, error) {
	text, err := yaml.Marshal(values)
	return string(text), err
}

// Table follows a path with dots in it.
func (values Values) Table(path string) (Values, error) {
	if table, isTable := at(values, path).(Map); isTable {
		return table, nil
	}
	return nil, fmt.Errorf("%q is not a table", path)
}

// PathValue follows a path to anything but a table.
func (values Values) PathValue(path string) (any, error) {
	if value := at(values, path); value != nil && !isTable(value) {
		return value, nil
	}
	return nil, fmt.Errorf("%q is not a value", path)
}

func at(table Map, path string) (value any) {
	for name := range strings.SplitSeq(path, ".") {
		value = table[name]
		table, _ = value.(Map)
	}
	return value
}

func isTable(value any) bool {
	_, is := value.(Map)
	return is
}

// Copy is deep.
func Copy[T any](original T) T {
	var copied any
	switch value := any(original).(type) {
	case Map:
		table := make(Map, len(value))
		for name, inner := range value {
			table[name] = Copy(inner)
		}
		copied = table
	case []any:
		list := make([]any, len(value))
		for index, item := range value {
			list[index] = Copy(item)
		}
		copied = list
	default:
		return original
	}
	return copied.(T)
}

// Layer merges as Helm does several --values files: the later wins, and a null stays for the chart's defaults to meet.
func Layer(layers ...Map) Map {
	merged := Map{}
	for _, layer := range layers {
		for name, value := range layer {
			under, isOverTable := merged[name].(Map)
			if table, isTable := value.(Map); isTable && isOverTable {
				value = Layer(under, table)
			}
			merged[name] = value
		}
	}
	return merged
}

// Defaults is values.yaml, which is read when it is first needed. It must not be changed.
func (chart *Chart) Defaults() (Map, error) {
	if chart.defaults != nil {
		return chart.defaults, nil
	}
	var layers []Map
	for _, document := range documents(string(chart.ValuesFile)) {
		// The empty lines keep an error's line that of the file.
		text := strings.Repeat("\n", strings.Count(string(chart.ValuesFile[:document.offset]), "\n")) + document.text
		value, err := readYAML(text, false)
		layer, isTable := value.(Map)
		if err == nil && value != nil && !isTable {
			err = errors.New("it must be a map")
		}
		if err != nil {
			return nil, yamlError(chart.Name+"/values.yaml", err)
		}
		layers = append(layers, layer)
	}
	chart.defaults = Layer(layers...)
	return chart.defaults, nil
}

// nulls says what a null does where it meets a default.
type nulls bool

const (
	nullsDelete nulls = true
	nullsStay   nulls = false
)

// withDefaults gives the values of the chart and its subcharts.
func (chart *Chart) withDefaults(given Map, rule nulls) (Map, error) {
	values := Copy(given)
	return values, chart.addDefaults(values, rule)
}

func (chart *Chart) addDefaults(values Map, rule nulls) error {
	defaults, err := chart.Defaults()
	if err != nil {
		return err
	}
	for name, fallback := range Copy(defaults) {
		given, isGiven := values[name]
		inner := rule
		// A null in a subchart's table has yet to meet that chart's own default.
		if isGiven && slices.ContainsFunc(chart.Subcharts, func(subchart *Chart) bool { return subchart.Name == name }) {
			inner = nullsStay
		}
		if inner == nullsDelete {
			dropNulls(fallback)
		}
		switch {
		case !isGiven && (fallback != nil || rule == nullsStay):
			values[name] = fallback
		case given == nil && rule == nullsDelete:
			delete(values, name)
		case isTable(given) && isTable(fallback):
			fillIn(given.(Map), fallback.(Map), inner)
		}
	}
	for _, subchart := range chart.Subcharts {
		if _, isGiven := values[subchart.Name]; !isGiven {
			values[subchart.Name] = Map{}
		}
		own, isTable := values[subchart.Name].(Map)
		if !isTable {
			return fmt.Errorf("%s: must be a map, since it has the values of that subchart", subchart.Name)
		}
		handDownGlobals(values, own)
		if err := subchart.addDefaults(own, rule); err != nil {
			return err
		}
	}
	return nil
}

// fillIn adds to the table what only the defaults have, at any depth.
func fillIn(table, defaults Map, rule nulls) Map {
	for name, fallback := range defaults {
		switch given, isGiven := table[name]; {
		case !isGiven:
			table[name] = fallback
		case given == nil && fallback != nil && rule == nullsDelete:
			delete(table, name)
		case isTable(given) && isTable(fallback):
			fillIn(given.(Map), fallback.(Map), rule)
		}
	}
	return table
}

func dropNulls(value any) {
	table, _ := value.(Map)
	for name, inner := range table {
		if dropNulls(inner); inner == nil {
			delete(table, name)
		}
	}
}

// handDownGlobals gives a subchart its parent's globals, over its own. Where only one of the two is a table, its own stays.
func handDownGlobals(parent, child Map) {
	globals := func(values Map) (Map, bool) {
		value, isGiven := values["global"]
		table, isTable := value.(Map)
		if !isGiven {
			return Map{}, true
		}
		return table, isTable
	}
	above, isAboveTable := globals(parent)
	own, isOwnTable := globals(child)
	if !isAboveTable || !isOwnTable {
		return
	}
	for name, value := range above {
		present, isPresent := own[name]
		switch table, isTableAbove := value.(Map); {
		case isPresent && isTable(present) != isTableAbove:
		case isTableAbove:
			under, _ := present.(Map)
			own[name] = fillIn(maps.Clone(table), under, nullsStay)
		default:
			own[name] = value
		}
	}
	child["global"] = own
}
