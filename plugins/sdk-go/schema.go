package operon

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

const preserveUnknown = "x-kubernetes-preserve-unknown-fields"

// SchemaOf gives the OpenAPI schema of a type that is made of structs, slices, maps, pointers, scalars and `any`. It
// panics for any other. A field is required unless it is a pointer, or has omitempty, omitzero or a default. Its tags:
//
//	json:"replicas" doc:"How many pods to run." default:"1" schema:"{\"minimum\": 0}"
//
// A default is JSON, or the text itself for a string.
func SchemaOf(of reflect.Type) Object {
	if of == nil {
		return Object{"type": "object"}
	}
	switch kind := of.Kind(); {
	case kind == reflect.Pointer:
		return SchemaOf(of.Elem())
	case kind == reflect.Interface:
		return Object{preserveUnknown: true}
	case kind == reflect.String:
		return Object{"type": "string"}
	case kind == reflect.Bool:
		return Object{"type": "boolean"}
	case reflect.Int <= kind && kind <= reflect.Uint64:
		return Object{"type": "integer"}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return Object{"type": "number"}
	case kind == reflect.Slice && of.Elem().Kind() == reflect.Uint8:
		return Object{"type": "string", "format": "byte"}
	case kind == reflect.Slice:
		return Object{"type": "array", "items": SchemaOf(of.Elem())}
	case kind == reflect.Map && of.Elem().Kind() == reflect.Interface:
		return Object{"type": "object", preserveUnknown: true}
	case kind == reflect.Map:
		return Object{"type": "object", "additionalProperties": SchemaOf(of.Elem())}
	case kind == reflect.Struct && !reflect.PointerTo(of).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return structSchema(of)
	case kind == reflect.Struct:
		// It reads itself from JSON, so its fields say nothing of its form.
		return Object{preserveUnknown: true}
	}
	panic(fmt.Sprintf("%v has no form in a Kubernetes schema", of))
}

func structSchema(of reflect.Type) Object {
	properties, required := Object{}, []any(nil)
	for _, field := range reflect.VisibleFields(of) {
		name, flags, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" || (field.Anonymous && name == "") {
			continue
		}
		if name == "" {
			name = field.Name
		}
		schema := SchemaOf(field.Type)
		if doc := field.Tag.Get("doc"); doc != "" {
			schema["description"] = doc
		}
		fallback, hasDefault := field.Tag.Lookup("default")
		if hasDefault && schema["type"] == "string" {
			schema["default"] = fallback
		} else if hasDefault {
			schema["default"] = tagValue[any](field, "default")
		} else if field.Type.Kind() != reflect.Pointer && !strings.Contains(flags, "omit") {
			required = append(required, name)
		}
		if field.Tag.Get("schema") != "" {
			maps.Copy(schema, tagValue[Object](field, "schema"))
		}
		properties[name] = schema
	}
	return Object{"type": "object", "properties": properties, "required": required}
}

func tagValue[T any](field reflect.StructField, tag string) (value T) {
	if err := json.Unmarshal([]byte(field.Tag.Get(tag)), &value); err != nil {
		panic(fmt.Sprintf("the tag %s of the field %s isn't JSON: %v", tag, field.Name, err))
	}
	return value
}

// load reads a spec or a config, with its defaults. Unless isStrict, unknown fields are passed over: a newer revision
// may have added them to the CRD.
func load[T any](text []byte, path string, isStrict bool) (loaded T, err error) {
	if schema := SchemaOf(reflect.TypeFor[T]()); isStrict || hasRules(schema) {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&value); err != nil {
			return loaded, err
		}
		if err := complete(value, schema, path, isStrict); err != nil {
			return loaded, err
		}
		text = []byte(encode(value))
	}
	err = json.Unmarshal(text, &loaded)
	if wrong := (*json.UnmarshalTypeError)(nil); errors.As(err, &wrong) {
		return loaded, Invalid("%s: must be of the type %v", join(path, wrong.Field), SchemaOf(wrong.Type)["type"])
	} else if err != nil {
		return loaded, Invalid("%s", strings.TrimPrefix(path+": "+err.Error(), ": "))
	}
	return loaded, nil
}

// hasRules tells whether any field is required or has a default.
func hasRules(schema any) bool {
	if schema == nil {
		return false
	}
	inner := append(slices.Collect(maps.Values(MapAt(schema, "properties"))), At(schema, "items"), At(schema, "additionalProperties"))
	return len(ItemsAt(schema, "required")) > 0 || At(schema, "default") != nil || slices.ContainsFunc(inner, hasRules)
}

func complete(value, schema any, path string, isStrict bool) error {
	for index, item := range ItemsAt(value) {
		if err := complete(item, At(schema, "items"), fmt.Sprintf("%s[%d]", path, index), isStrict); err != nil {
			return err
		}
	}
	object, properties := MapAt(value), MapAt(schema, "properties")
	if object == nil || schema == nil {
		return nil
	}
	for name, inner := range properties {
		if fallback := At(inner, "default"); object[name] == nil && fallback != nil {
			object[name] = fallback
		}
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		inner := properties[name]
		if properties == nil {
			inner = At(schema, "additionalProperties")
		} else if inner == nil && isStrict {
			known := strings.Join(slices.Sorted(maps.Keys(properties)), "`, `")
			return Invalid("%s: unknown field `%s`, expected one of `%s`", join(path, name), name, known)
		}
		if err := complete(object[name], inner, join(path, name), isStrict); err != nil {
			return err
		}
	}
	for _, name := range ItemsAt(schema, "required") {
		if object[TextAt(name)] == nil {
			return Invalid("%s: is required", join(path, TextAt(name)))
		}
	}
	return nil
}

func join(path, name string) string { return strings.Trim(path+"."+name, ".") }

// encode panics for a value that JSON can't hold.
func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
