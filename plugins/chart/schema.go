package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"operon.dev/chart/helm"
	operon "operon.dev/sdk"
)

const (
	preserveUnknown = "x-kubernetes-preserve-unknown-fields"
	// maxSchema leaves room for the CRD in the host's ledger, and in the annotation of a client-side `kubectl apply`.
	maxSchema = 200 << 10
	maxDepth  = 12
)

// specSchema is as open as Helm: a type is fixed only where values.schema.json fixes it, any value may be null, and none
// is required or has a default, since the chart's own come later. The rest of that schema is checked at each render.
func specSchema(chart *helm.Chart) operon.Object {
	named, _ := chart.WithAliases()
	schema := chartSchema(named)
	schema["type"], schema["description"] = "object", "The chart's values."
	delete(schema, "nullable")
	delete(schema, "example")
	for depth := maxDepth; depth > 0 && size(schema) > maxSchema; depth-- {
		cutBelow(schema, depth)
	}
	return schema
}

func size(value any) int {
	text, _ := json.Marshal(value)
	return len(text)
}

// cutBelow leaves the deeper fields undescribed.
func cutBelow(schema operon.Object, depth int) {
	if depth == 0 && schema["properties"] != nil {
		delete(schema, "properties")
		schema[preserveUnknown] = true
	}
	for _, inner := range operon.MapAt(schema, "properties") {
		cutBelow(operon.MapAt(inner), depth-1)
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if inner := operon.MapAt(schema, key); inner != nil {
			cutBelow(inner, max(depth-1, 0))
		}
	}
}

func chartSchema(chart *helm.Chart) operon.Object {
	var document any
	_ = json.Unmarshal(chart.Schema, &document)
	schema := structural(document, document, maxDepth)
	defaults, _ := chart.Defaults()
	describeValues(schema, defaults, "", commentsIn(chart.ValuesFile))
	for _, subchart := range chart.Subcharts {
		if properties := openProperties(schema); properties != nil && subchart.Type != "library" {
			properties[subchart.Name] = beside(operon.MapAt(properties, subchart.Name), chartSchema(subchart))
		}
	}
	return schema
}

func anything() operon.Object { return operon.Object{preserveUnknown: true, "nullable": true} }

// openProperties is nil unless the schema admits fields that it doesn't list.
func openProperties(schema operon.Object) operon.Object {
	if schema[preserveUnknown] == true && schema["properties"] == nil {
		schema["properties"] = operon.Object{}
	}
	if schema[preserveUnknown] == true {
		return operon.MapAt(schema, "properties")
	}
	return nil
}

// beside adds a subchart's fields to what its parent says of them. The parent may hand it fields of any kind.
func beside(own, subchart operon.Object) operon.Object {
	if own == nil {
		own = anything()
	}
	if properties := openProperties(own); properties != nil {
		for name, inner := range operon.MapAt(subchart, "properties") {
			if properties[name] == nil || operon.At(properties, name, "type") == nil && operon.At(inner, "properties") == nil && operon.At(properties, name, "properties") == nil {
				properties[name] = inner
			} else {
				beside(operon.MapAt(properties, name), operon.MapAt(inner))
			}
		}
	}
	return own
}

// structural keeps of a JSON Schema what a CRD can say without refusing anything that Helm admits.
func structural(given, root any, depth int) operon.Object {
	source := operon.MapAt(given)
	if reference, isLocal := strings.CutPrefix(operon.TextAt(source, "$ref"), "#/"); isLocal && depth > 0 {
		target := structural(operon.At(root, strings.Split(reference, "/")...), root, depth-2)
		return withDescription(target, source)
	}
	if source == nil || depth <= 0 || source["$ref"] != nil {
		return anything()
	}
	kinds := slices.DeleteFunc(append(slices.Clone(operon.ItemsAt(source, "type")), operon.TextAt(source, "type")), func(kind any) bool { return kind == "null" || kind == "" })
	schema, kind := anything(), ""
	if len(kinds) == 1 {
		kind = operon.TextAt(kinds[0])
		schema = operon.Object{"type": kind, "nullable": true}
	}
	switch kind {
	case "array":
		if schema["items"] = structural(source["items"], root, depth-1); source["prefixItems"] != nil {
			schema["items"] = anything()
		}
		copyKeys(schema, source, "minItems", "maxItems")
	case "string":
		copyKeys(schema, source, "minLength", "maxLength")
		if _, err := regexp.Compile(operon.TextAt(source, "pattern")); err == nil {
			copyKeys(schema, source, "pattern")
		}
	case "integer", "number":
		copyKeys(schema, source, "minimum", "maximum")
	case "object", "":
		addFields(schema, source, root, depth)
	}
	if choices := operon.ItemsAt(source, "enum"); len(choices) > 0 && kind != "" && kind != "object" && kind != "array" {
		// The API server holds a null to an enum of the field itself, and to none under allOf.
		schema["allOf"] = []any{operon.Object{"enum": choices}}
	}
	return withDescription(schema, source)
}

func addFields(schema, source operon.Object, root any, depth int) {
	properties := operon.Object{}
	for name, inner := range operon.MapAt(source, "properties") {
		properties[name] = structural(inner, root, depth-1)
	}
	others, isSimple := source["additionalProperties"], schema["type"] == "object" && source["patternProperties"] == nil
	if len(properties) > 0 {
		schema["properties"] = properties
	}
	if isSimple && len(properties) == 0 && len(operon.MapAt(others)) > 0 && depth < maxDepth {
		schema["additionalProperties"] = structural(others, root, depth-1)
	} else if !isSimple || others != false {
		schema[preserveUnknown] = true
	}
}

func copyKeys(to, from operon.Object, keys ...string) {
	for _, key := range keys {
		if from[key] != nil {
			to[key] = from[key]
		}
	}
}

func withDescription(schema, source operon.Object) operon.Object {
	if said := cmp.Or(operon.TextAt(source, "description"), operon.TextAt(source, "title")); said != "" {
		schema["description"] = shortened(said, 300)
	}
	return schema
}

func shortened(text string, limit int) string {
	if text = strings.Join(strings.Fields(text), " "); len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}

// describeValues adds the fields of values.yaml, with their comments. A default becomes the field's example, from which
// the dashboard's form takes its type.
func describeValues(schema operon.Object, value any, path string, comments map[string]string) {
	said := cmp.Or(operon.TextAt(schema, "description"), comments[path])
	table, isTable := value.(helm.Map)
	if text, _ := json.Marshal(value); len(table) == 0 && value != nil && len(text) <= 120 {
		schema["example"] = value
		said = strings.TrimSpace(strings.TrimSuffix(said, ".") + ". Default: " + string(text))
	}
	if said = strings.TrimPrefix(said, ". "); said != "" {
		schema["description"] = said
	}
	if !isTable || len(table) == 0 || strings.Count(path, ".") > maxDepth {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if properties := openProperties(schema); properties != nil && properties[name] == nil {
			properties[name] = anything()
		}
		if inner := operon.MapAt(schema, "properties", name); inner != nil {
			describeValues(inner, table[name], path+"."+name, comments)
		}
	}
}

// commentsIn gives each field's by its path: the comment over it, or a line `@param path text` anywhere.
func commentsIn(file []byte) map[string]string {
	comments := map[string]string{}
	var walk func(node *yaml.Node, path string)
	walk = func(node *yaml.Node, path string) {
		for pair := range slices.Chunk(node.Content, 2) {
			if node.Kind != yaml.MappingNode {
				return
			}
			inner := path + "." + pair[0].Value
			said := cmp.Or(pair[0].HeadComment, pair[1].LineComment)
			paragraphs := strings.Split(said, "\n\n")
			if said = paragraphs[len(paragraphs)-1]; !strings.Contains(said, "@param") {
				comments[inner] = shortened(strings.NewReplacer("\n#", " ", "# -- ", "", "#", "").Replace(said), 200)
			}
			walk(pair[1], inner)
		}
	}
	var document yaml.Node
	if yaml.Unmarshal(file, &document) == nil && len(document.Content) > 0 {
		walk(document.Content[0], "")
	}
	for line := range strings.Lines(string(file)) {
		if _, rest, isParameter := strings.Cut(line, "# @param "); isParameter {
			name, said, _ := strings.Cut(rest, " ")
			comments["."+name] = shortened(said, 200)
		}
	}
	return comments
}
