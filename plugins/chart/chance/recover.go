package chance

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"
)

// A shorter text would be found inside others by accident.
const minEmbedded = 5

// landing is a rendered field, with what the cluster has there.
type landing struct {
	rendered, live string
	isSecret       bool
}

// Recover finds where each text of the last pass went, and keeps what the cluster has in that place. It tells whether
// any differs, so that the chart has to be rendered again.
func (draws *Draws) Recover(pairs []Pair) (differs bool) {
	var secrets, others []landing
	for _, pair := range pairs {
		rendered, live := fieldsOf(pair.Rendered), fieldsOf(pair.Live)
		for _, path := range sortedPaths(rendered) {
			if one := (landing{rendered[path].text, live[path].text, isSecret(pair.Rendered)}); one.isSecret {
				secrets = append(secrets, one)
			} else {
				others = append(others, one)
			}
		}
	}
	// Keys and certificates fit each other, so either all that are in use stay, or none.
	landings, keys, hasAllKeys := slices.Concat(secrets, others), map[string]string{}, true
	for _, one := range draws.drawn {
		inUse, lands := draws.find(one, landings)
		switch {
		case one.isPEM && lands:
			keys[one.site] = inUse
			hasAllKeys = hasAllKeys && (inUse == one.text || canReplace(inUse, one.text))
		case inUse != "":
			draws.kept[one.site] = inUse
		}
	}
	if hasAllKeys {
		maps.Copy(draws.kept, keys)
	}
	return slices.ContainsFunc(draws.drawn, func(one drawn) bool {
		inUse, isKept := draws.kept[one.site]
		return isKept && inUse != one.text
	})
}

func (draws *Draws) find(one drawn, landings []landing) (inUse string, lands bool) {
	if one.text == "" {
		return "", false
	}
	encoded := encode(one.text)
	for _, place := range landings {
		if place.rendered == encoded {
			plain, _ := base64.StdEncoding.DecodeString(place.live)
			place.rendered, place.live = one.text, string(plain)
		}
		switch isWhole := place.rendered == one.text; {
		case isWhole && (one.isPEM || len(place.live) == len(one.text) || (place.isSecret && len(one.text) >= minEmbedded)):
			inUse = place.live
		case len(one.text) < minEmbedded || !strings.Contains(place.rendered, one.text):
			continue
		case one.isPEM:
			inUse = blockAt(place, one.text)
		default:
			inUse = draws.textAt(place, one.text)
		}
		if lands = true; inUse != "" {
			break
		}
	}
	return inUse, lands
}

// blockAt is for a file of several PEM blocks, such as a certificate and its issuer's.
func blockAt(place landing, text string) string {
	const start = "-----BEGIN "
	before, _, _ := strings.Cut(place.rendered, text)
	if blocks, index := strings.Split(place.live, start), strings.Count(before, start)+1; index < len(blocks) {
		return start + strings.TrimSpace(blocks[index]) + "\n"
	}
	return ""
}

// textAt finds a text inside a longer one, such as a password in a URL, by its length and by what stands around it.
func (draws *Draws) textAt(place landing, text string) string {
	before, after, _ := strings.Cut(place.rendered, text)
	lead := before[strings.LastIndexByte(before, '\n')+1:]
	for _, other := range draws.drawn {
		if at := strings.LastIndex(lead, other.text); at >= 0 && len(other.text) >= minEmbedded {
			lead = lead[at+len(other.text):]
		}
	}
	start := len(before)
	if lead != "" {
		parts := strings.SplitAfter(place.live, lead)
		start = len(strings.Join(parts[:min(len(parts), strings.Count(before, lead))], ""))
	}
	end := start + len(text)
	if end > len(place.live) || (after == "") != (end == len(place.live)) || (after != "" && place.live[end] != after[0]) {
		return ""
	}
	if inUse := place.live[start:end]; !strings.Contains(inUse, "\n") {
		return inUse
	}
	return ""
}
