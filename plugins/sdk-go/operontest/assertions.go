package operontest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	operon "operon.dev/sdk"
)

// Rendered is an output.
type Rendered struct {
	t testing.TB
	operon.Output
}

// Keys are in the plugin's order.
func (rendered Rendered) Keys() (keys []string) {
	for _, child := range rendered.Children {
		keys = append(keys, child.Key)
	}
	return keys
}

// Child fails the test if there is none of this key.
func (rendered Rendered) Child(key string) RenderedChild {
	rendered.t.Helper()
	at := slices.Index(rendered.Keys(), key)
	if at < 0 {
		rendered.t.Fatalf("there is no child %q among %q", key, rendered.Keys())
	}
	return RenderedChild{rendered.t, rendered.Children[at], plain(rendered.t, rendered.Children[at].Object)}
}

// RenderedChild has the child's policies, and its object as JSON gives it.
type RenderedChild struct {
	t testing.TB
	operon.Child
	Object operon.Object
}

// AssertHas expects these fields, and passes over any other. A null stands for absence, and a list is matched item by item.
func (child RenderedChild) AssertHas(expected any) RenderedChild {
	child.t.Helper()
	assertHas(child.t, child.Key, child.Object, expected)
	return child
}

func assertHas(t testing.TB, name string, actual operon.Object, expected any) {
	t.Helper()
	for _, difference := range differences(name, actual, plain(t, expected)) {
		t.Error(difference)
	}
}

func differences(path string, actual, expected any) (all []string) {
	fields, items := operon.MapAt(expected), operon.ItemsAt(expected)
	switch {
	case fields != nil && operon.MapAt(actual) != nil:
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			all = append(all, differences(path+"."+name, operon.At(actual, name), fields[name])...)
		}
	case len(items) > 0 && len(items) == len(operon.ItemsAt(actual)):
		for index, item := range items {
			all = append(all, differences(fmt.Sprintf("%s[%d]", path, index), operon.ItemsAt(actual)[index], item)...)
		}
	case !reflect.DeepEqual(actual, expected):
		all = []string{fmt.Sprintf("%s: expected %s, got %s", path, text(expected), text(actual))}
	}
	return all
}

// Assessed is an assessment.
type Assessed struct {
	t testing.TB
	operon.Assessment
}

// AssertReady is about the parent.
func (said Assessed) AssertReady() Assessed {
	said.t.Helper()
	return said.assert(operon.Ready, said.Reason)
}

// AssertProgressing is about the parent.
func (said Assessed) AssertProgressing(reason string) Assessed {
	said.t.Helper()
	return said.assert(operon.Progressing, reason)
}

// AssertFailed is about the parent.
func (said Assessed) AssertFailed(reason string) Assessed {
	said.t.Helper()
	return said.assert(operon.Failed, reason)
}

func (said Assessed) assert(health operon.Health, reason string) Assessed {
	said.t.Helper()
	if said.Health != health || said.Reason != reason {
		said.t.Errorf("expected %v, got %v with the reason %s, not %s: %s", health, said.Health, said.Reason, reason, said.Message)
	}
	return said
}

// AssertStatus is like [RenderedChild.AssertHas], for the plugin's status fields.
func (said Assessed) AssertStatus(expected any) Assessed {
	said.t.Helper()
	assertHas(said.t, "status", plain(said.t, said.Status), expected)
	return said
}

// AssertCondition takes nil for Unknown.
func (said Assessed) AssertCondition(name string, status *bool, reason string) Assessed {
	said.t.Helper()
	isIt := func(found operon.Condition) bool {
		return found.Type == name && found.Reason == reason && reflect.DeepEqual(found.Status, status)
	}
	if !slices.ContainsFunc(said.Conditions, isIt) {
		said.t.Errorf("no condition %s is %s with the reason %s, among %s", name, text(status), reason, text(said.Conditions))
	}
	return said
}
