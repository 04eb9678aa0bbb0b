package helm

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
)

// simplifier rewrites a values.schema.json for a library that is stricter than Helm's. It keeps only the keywords that
// check something, and gathers whatever they refer to under `$defs`, wherever in the file that stands.
type simplifier struct {
	// named are the schemas that have an address: the file, and each one with an `$id` or an anchor.
	named map[string]located
	// numbers are the keys of definitions, by the address that was referred to.
	numbers     map[string]string
	definitions Map
	err         error
}

// located is a schema with the address that its references are relative to.
type located struct {
	schema any
	base   *url.URL
}

func simplified(document any) (any, error) {
	file := located{document, &url.URL{Scheme: "file", Path: "/values.schema.json"}}
	s := simplifier{named: map[string]located{file.base.String(): file}, numbers: map[string]string{}, definitions: Map{}}
	s.findNamed(file)
	simple := s.simplify(file)
	if root, isTable := simple.(Map); isTable {
		root["$defs"] = s.definitions
		// The library knows two drafts, and each of the others is close to one of those.
		if draft, _ := document.(Map)["$schema"].(string); strings.Contains(draft, "draft-0") {
			root["$schema"] = "http://json-schema.org/draft-07/schema#"
		}
	}
	return simple, s.err
}

// inner locates a part of the schema.
func (outer located) inner(part any) located {
	table, _ := outer.schema.(Map)
	if id, _ := table["$id"].(string); id != "" && id[0] != '#' {
		if base, err := outer.base.Parse(strings.TrimSuffix(id, "#")); err == nil {
			return located{part, base}
		}
	}
	return located{part, outer.base}
}

func (s *simplifier) findNamed(at located) {
	switch schema := at.schema.(type) {
	case []any:
		for _, item := range schema {
			s.findNamed(at.inner(item))
		}
	case Map:
		for _, keyword := range sortedKeys(schema) {
			switch name, isText := schema[keyword].(string); {
			case !isText:
				s.findNamed(at.inner(schema[keyword]))
			case keyword == "$anchor" || keyword == "$dynamicAnchor":
				s.named[at.inner(nil).base.String()+"#"+name] = at
			case keyword == "$id" && !strings.Contains(name, "#/"):
				if address, err := at.base.Parse(name); err == nil && strings.Trim(name, "#") != "" {
					s.named[address.String()] = at
				}
			}
		}
	}
}

func (s *simplifier) simplify(at located) any {
	if list, isList := at.schema.([]any); isList {
		simple := make([]any, len(list))
		for index, item := range list {
			simple[index] = s.simplify(at.inner(item))
		}
		return simple
	}
	schema, isTable := at.schema.(Map)
	if !isTable {
		return at.schema
	}
	simple := Map{}
	for _, keyword := range sortedKeys(schema) {
		switch value := schema[keyword]; keyword {
		case "type", "enum", "const", "required", "pattern", "multipleOf", "minimum", "maximum", "uniqueItems", "dependentRequired":
			simple[keyword] = value
		case "minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties":
			if simple[keyword] = value; asNumber(value) > math.MaxInt32 {
				simple[keyword] = math.MaxInt32
			}
		case "exclusiveMinimum", "exclusiveMaximum":
			// In draft 4 it is a switch, and the bound stands beside it.
			if value == true {
				simple[keyword] = schema[strings.ToLower(strings.TrimPrefix(keyword, "exclusive"))]
			} else if value != false {
				simple[keyword] = value
			}
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains",
			"unevaluatedItems", "additionalProperties", "propertyNames", "unevaluatedProperties":
			simple[keyword] = s.simplify(at.inner(value))
		case "properties", "patternProperties", "dependentSchemas", "dependencies":
			byName, _ := value.(Map)
			each := Map{}
			for _, name := range sortedKeys(byName) {
				each[name] = s.simplify(at.inner(byName[name]))
			}
			simple[keyword] = each
		case "$ref", "$dynamicRef", "$recursiveRef":
			simple["$ref"] = "#/$defs/" + s.define(at.inner(nil).base, asText(value))
		}
	}
	return simple
}

func asNumber(value any) float64 {
	number, _ := value.(float64)
	return number
}

// define gives the key under which the definitions have what a reference leads to.
func (s *simplifier) define(base *url.URL, reference string) string {
	address, err := base.Parse(reference)
	if err != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("the $ref %s is no address", reference))
		return ""
	}
	number, isDefined := s.numbers[address.String()]
	if !isDefined {
		number = strconv.Itoa(len(s.numbers))
		s.numbers[address.String()] = number
		s.definitions[number] = s.simplify(s.follow(*address, reference))
	}
	return number
}

func (s *simplifier) follow(address url.URL, reference string) located {
	if found, isNamed := s.named[address.String()]; isNamed {
		return found
	}
	pointer := address.Fragment
	address.Fragment = ""
	found, isHere := s.named[address.String()]
	switch {
	case isHere:
	case address.Scheme == "urn" || address.Host == "json-schema.org":
		// Helm fetches neither of these, and the first admits anything there too.
		return located{schema: true}
	default:
		s.err = cmp.Or(s.err, fmt.Errorf("%s: a $ref to another file isn't supported, since the sandbox has no network. Put that schema into this one", reference))
		return located{}
	}
	for _, step := range PointerSteps(pointer) {
		table, _ := found.schema.(Map)
		list, _ := found.schema.([]any)
		if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(list) {
			found = found.inner(list[index])
		} else {
			found = found.inner(table[step])
		}
	}
	if found.schema == nil || (pointer != "" && pointer[0] != '/') {
		s.err = cmp.Or(s.err, fmt.Errorf("the $ref %s leads to nothing", reference))
		return located{}
	}
	return found
}

// PointerSteps gives the names in a JSON pointer.
func PointerSteps(pointer string) []string {
	steps, unescape := strings.Split(pointer, "/")[1:], strings.NewReplacer("~1", "/", "~0", "~")
	for at, step := range steps {
		steps[at] = unescape.Replace(step)
	}
	return steps
}
