package chance

import (
	"maps"
	"slices"
	"strings"

	operon "operon.dev/sdk"
)

// A field that is made from a random value or the time, such as a checksum or a hash, doesn't show what went into it.
// If the cluster has something else there, the field is pinned: it keeps that for as long as the chart renders what it
// did then. This gives the name under which that is remembered.
func pinName(path string, rendered field) string { return "pinned." + Digest(path+rendered.text) }

func isPassword(object operon.Object, path string) bool {
	return isSecret(object) && strings.HasPrefix(path, "/data/")
}

// IsUnsettled tells whether a Secret in the cluster has another value than the chart gives, and no pin for it.
func (draws *Draws) IsUnsettled(pairs []Pair) bool {
	return slices.ContainsFunc(pairs, func(pair Pair) bool {
		if !isSecret(pair.Rendered) {
			return false
		}
		live := fieldsOf(pair.Live)
		for path, own := range fieldsOf(pair.Rendered) {
			if inUse, isLive := live[path]; isLive && inUse.text != own.text && isPassword(pair.Rendered, path) && draws.Remembered[pinName(path, own)] == "" {
				return true
			}
		}
		return false
	})
}

// Pin gives each pinned field its value. `probes` are the same objects from a probe, or nil. Where they differ, a new
// pin is made: for any field if pinsAll, and otherwise only for a Secret's that is random from end to end.
func (draws *Draws) Pin(pairs []Pair, probes []operon.Object, pinsAll bool) {
	hasPins := slices.ContainsFunc(slices.Collect(maps.Keys(draws.Remembered)), func(name string) bool { return strings.HasPrefix(name, "pinned.") })
	if probes == nil && !hasPins {
		return
	}
	var passwords []string
	for index, pair := range pairs {
		rendered, live, probe := fieldsOf(pair.Rendered), fieldsOf(pair.Live), map[string]field(nil)
		if probes != nil {
			probe = fieldsOf(probes[index])
		}
		for _, path := range sortedPaths(rendered) {
			own, name := rendered[path], pinName(path, rendered[path])
			other, isProbed := probe[path]
			pin := draws.Remembered[name]
			if pin == "" && isProbed && other.text != own.text && (pinsAll || (isPassword(pair.Rendered, path) && shareNoEnd(own.text, other.text))) {
				pin = live[path].text
			}
			if pin != "" && pin != own.text {
				own.set(pin)
				if draws.pins[name] = pin; isPassword(pair.Rendered, path) && len(own.text) >= 8 {
					passwords = append(passwords, own.text, pin)
				}
			}
		}
	}
	if len(passwords) == 0 {
		return
	}
	// Whatever else has a pinned password in it must go on agreeing with it.
	replacer := strings.NewReplacer(passwords...)
	for _, pair := range pairs {
		for _, one := range fieldsOf(pair.Rendered) {
			if agreeing := replacer.Replace(one.text); agreeing != one.text {
				one.set(agreeing)
			}
		}
	}
}

func shareNoEnd(a, b string) bool {
	const length = 4
	a, b = strings.TrimRight(a, "="), strings.TrimRight(b, "=")
	return len(a) < length || len(b) < length || (a[:length] != b[:length] && a[len(a)-length:] != b[len(b)-length:])
}
