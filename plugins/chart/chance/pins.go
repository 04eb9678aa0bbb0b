package chance

import (
	"slices"
	"strings"

	operon "operon.dev/sdk"
)

// A field that is made from a random value or the time, such as a checksum or a hash, doesn't show what went into it.
// If the cluster has something else there, the field is pinned: it keeps that for as long as the chart renders what it
// did then. This annotation of the object has a digest of each such field's path and rendered text.
const pinned = "chart.operon.dev/pinned"

// Unsettled tells whether a Secret in the cluster has another value than the chart gives, and no pin for it.
func Unsettled(pairs []Pair) bool {
	return slices.ContainsFunc(pairs, func(pair Pair) bool {
		if !isSecret(pair.Rendered) {
			return false
		}
		live := fieldsOf(pair.Live)
		for path, one := range fieldsOf(pair.Rendered) {
			if found, isLive := live[path]; isLive && found.text != one.text && strings.HasPrefix(path, "/data/") && !isPinned(pair.Live, path, one) {
				return true
			}
		}
		return false
	})
}

func isPinned(live operon.Object, path string, rendered field) bool {
	pins := operon.TextAt(live, "metadata", "annotations", pinned)
	return pins != "" && strings.Contains(pins, Digest(path+rendered.text))
}

// Pin gives each pinned field its live value. `probes` are the same objects from a probe, or nil. Where they differ, a
// new pin is made: for any field if pinsAll, and otherwise only for a Secret's that is random from end to end.
func Pin(pairs []Pair, probes []operon.Object, pinsAll bool) {
	var passwords []string
	for index, pair := range pairs {
		if pair.Live == nil || (probes == nil && operon.At(pair.Live, "metadata", "annotations", pinned) == nil) {
			continue
		}
		rendered, live, probe := fieldsOf(pair.Rendered), fieldsOf(pair.Live), map[string]field(nil)
		if probes != nil {
			probe = fieldsOf(probes[index])
		}
		var pins []string
		for _, path := range sortedPaths(rendered) {
			own := rendered[path]
			inUse, isLive := live[path]
			other, isProbed := probe[path]
			isPassword := isSecret(pair.Rendered) && strings.HasPrefix(path, "/data/")
			isByChance := isProbed && other.text != own.text && (pinsAll || (isPassword && shareNoEnd(own.text, other.text)))
			if isLive && inUse.text != own.text && (isByChance || isPinned(pair.Live, path, own)) {
				own.set(inUse.text)
				pins = append(pins, Digest(path+own.text))
				if isPassword && len(own.text) >= 8 {
					passwords = append(passwords, own.text, inUse.text)
				}
			}
		}
		if len(pins) > 0 {
			Annotate(pair.Rendered, pinned, strings.Join(pins, ","))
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

// Annotate needs an object that has metadata.
func Annotate(object operon.Object, name, value string) {
	metadata := operon.MapAt(object, "metadata")
	if operon.MapAt(metadata, "annotations") == nil {
		metadata["annotations"] = operon.Object{}
	}
	operon.MapAt(metadata, "annotations")[name] = value
}
