package helm

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// Validate holds resolved values to the values.schema.json of the chart and of each subchart. Paths start with `path`.
func (chart *Chart) Validate(values Map, path string) error {
	schema, err := chart.CompileSchema()
	if err != nil {
		return err
	}
	if schema != nil {
		if err := schema.Validate(values); err != nil {
			return fmt.Errorf("%s (%s/values.schema.json)", explainFault(err, path), chart.Name)
		}
	}
	for _, subchart := range chart.Subcharts {
		own, _ := values[subchart.Name].(Map)
		if err := subchart.Validate(own, path+"."+subchart.Name); err != nil {
			return err
		}
	}
	return nil
}

// explainFault turns the chain of places in the schema into the path of the value.
func explainFault(err error, path string) string {
	for ; errors.Unwrap(err) != nil; err = errors.Unwrap(err) {
		place, _, _ := strings.Cut(err.Error(), ": ")
		if found := regexp.MustCompile(`/properties/([^/]+)$`).FindStringSubmatch(place); found != nil {
			path += "." + found[1]
		}
	}
	return path + ": " + err.Error()
}

// CompileSchema gives nil for a chart that has none. Helm's own library would cost every call 20 ms as it starts.
func (chart *Chart) CompileSchema() (resolved *jsonschema.Resolved, err error) {
	if len(chart.Schema) == 0 {
		return nil, nil
	}
	var schema jsonschema.Schema
	if err = json.Unmarshal(chart.Schema, &schema); err == nil {
		// The library knows two drafts, and each of the others is close to one of those.
		if strings.Contains(schema.Schema, "draft-0") {
			schema.Schema = "http://json-schema.org/draft-07/schema#"
		} else {
			schema.Schema = ""
		}
		resolved, err = schema.Resolve(&jsonschema.ResolveOptions{BaseURI: "file:///values.schema.json", Loader: offline})
	}
	if err != nil {
		return nil, fmt.Errorf("%s/values.schema.json: %w", chart.Name, err)
	}
	return resolved, nil
}

// offline refuses a schema that would have to be fetched. As in Helm, one that a URN names admits anything.
func offline(address *url.URL) (*jsonschema.Schema, error) {
	if address.Scheme == "urn" {
		return &jsonschema.Schema{}, nil
	}
	return nil, errors.New("a $ref to another file isn't supported, since the sandbox has no network. Put that schema into this one")
}
