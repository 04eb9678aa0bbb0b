package helm

import (
	"reflect"
	"testing"
)

func TestADotThatIsGivenAsAKeyIsNotPrinted(t *testing.T) {
	dot := Values{"Capabilities": &Capabilities{}, "Files": Files{"crds/large.yaml": []byte("text")}}
	made := functions()["dict"].(func(...any) Map)("a", 1, dot)
	if expected := (Map{"a": 1, ".": ""}); !reflect.DeepEqual(made, expected) {
		t.Errorf("expected %v, got %v", expected, made)
	}
}
