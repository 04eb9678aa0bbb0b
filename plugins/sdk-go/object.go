package operon

// Object is a Kubernetes object, or any other JSON object. Its numbers are float64 when it comes from the host.
type Object = map[string]any

// At gives a field at any depth, or nil if it is absent. A custom kind's status can have any shape.
func At(value any, path ...string) any {
	for _, name := range path {
		object, _ := value.(Object)
		value = object[name]
	}
	return value
}

// TextAt is empty unless the field is a string.
func TextAt(value any, path ...string) string {
	text, _ := At(value, path...).(string)
	return text
}

// ItemsAt is empty unless the field is a list.
func ItemsAt(value any, path ...string) []any {
	items, _ := At(value, path...).([]any)
	return items
}

// MapAt is nil unless the field is an object.
func MapAt(value any, path ...string) Object {
	object, _ := At(value, path...).(Object)
	return object
}

// IntAt also tells whether the field is a number.
func IntAt(value any, path ...string) (int, bool) {
	number, isNumber := At(value, path...).(float64)
	return int(number), isNumber
}
