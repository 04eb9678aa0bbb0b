package helm

import (
	"fmt"
	"math"
	"strconv"

	"go.yaml.in/yaml/v2"
)

// readYAML gives what Kubernetes's and Helm's reader does, without their detour through JSON text. Values have only
// float64 for numbers, and an object's integers must stay exact.
func readYAML(text string, keepsIntegers bool) (value any, err error) {
	var asJSON func(any) any
	asJSON = func(value any) any {
		switch value := value.(type) {
		case map[any]any:
			table := make(Map, len(value))
			for key, inner := range value {
				table[asText(key)] = asJSON(inner)
			}
			return table
		case []any:
			for index, item := range value {
				value[index] = asJSON(item)
			}
		case int:
			if !keepsIntegers {
				return float64(value)
			}
		case uint64:
			return float64(value)
		case float64:
			if math.IsInf(value, 0) || math.IsNaN(value) {
				err = fmt.Errorf("%v is no number to Kubernetes; put it in quotes", value)
			}
		}
		return value
	}
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		return nil, err
	}
	value = asJSON(value)
	return value, err
}

// asText is for a scalar where only a string can stand.
func asText(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		return value
	case float64:
		return strconv.FormatFloat(value, 'g', -1, 32)
	}
	return fmt.Sprint(value)
}
