package helm

import (
	"strings"
	"testing"
)

func validate(schema string, count float64) error {
	chart := Chart{Schema: []byte(strings.ReplaceAll(schema, "TWO", `{"type": "integer", "minimum": 2}`))}
	return chart.Validate(Map{"count": count}, "spec")
}

func TestASchemaThatHelmReadsChecksTheSameValues(t *testing.T) {
	const draft7 = `"$schema": "http://json-schema.org/draft-07/schema#"`
	for _, schema := range []string{
		`{"definitions": {"group": {"two": TWO}}, "properties": {"count": {"$ref": "#/definitions/group/two"}}}`,
		`{"parts": [{"a/b c": TWO}], "properties": {"count": {"$ref": "#/parts/0/a~1b%20c"}}}`,
		`{"x": {"anyOf": [TWO, {"type": "array", "items": {"$ref": "#/x"}}]}, "properties": {"count": {"$ref": "#/x"}}}`,
		`{"definitions": {"a": TWO}, "$defs": {"a": {"$ref": "#/definitions/a"}}, "properties": {"count": {"$ref": "#/$defs/a"}}}`,
		`{"$defs": {"a": {"$anchor": "two", "allOf": [TWO]}}, "properties": {"count": {"$ref": "#two"}}}`,
		`{` + draft7 + `, "definitions": {"a": {"$id": "#two", "allOf": [TWO]}}, "properties": {"count": {"$ref": "#two"}}}`,
		`{"$id": "https://example.com/a", "$defs": {"b": {"$id": "b", "x": {"$ref": "#/y"}, "y": TWO}}, "properties": {"count": {"$ref": "b#/x"}}}`,
		`{"$defs": {"unused": {"$ref": "other.json"}}, "properties": {"count": TWO, "$ref": {"$ref": "urn:any"}}}`,
		`{` + draft7 + `, "properties": {"count": {"minimum": 2, "deprecated": "soon", "Type": 1, "maxLength": 4294967296}}}`,
		`{"$schema": "http://json-schema.org/draft-04/schema#", "properties": {"count": {"minimum": 1, "exclusiveMinimum": true}}}`,
	} {
		if err := validate(schema, 2); err != nil {
			t.Errorf("%s refuses 2: %v", schema, err)
		}
		if err := validate(schema, 1); err == nil || !strings.HasPrefix(err.Error(), "spec.count: ") {
			t.Errorf("%s says of 1: %v", schema, err)
		}
	}
}

func TestAReferenceThatCannotBeFollowedIsNamed(t *testing.T) {
	for reference, words := range map[string]string{
		"#/absent/too": "the $ref #/absent/too leads to nothing",
		"#absent":      "the $ref #absent leads to nothing",
		"other.json":   "other.json: a $ref to another file isn't supported",
	} {
		if err := validate(`{"$ref": "`+reference+`"}`, 2); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gives: %v", reference, err)
		}
	}
}
