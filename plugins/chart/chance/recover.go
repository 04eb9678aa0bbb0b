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
			places := []landing{{rendered[path].text, live[path].text, isSecret(pair.Rendered)}}
			if plain, err := base64.StdEncoding.DecodeString(places[0].rendered); err == nil && len(plain) >= minEmbedded {
				inUse, _ := base64.StdEncoding.DecodeString(places[0].live)
				places = append(places, landing{string(plain), string(inUse), places[0].isSecret})
			}
			if isSecret(pair.Rendered) {
				secrets = append(secrets, places...)
			} else {
				others = append(others, places...)
			}
		}
	}
	landings, inUse, landed := slices.Concat(secrets, others), map[string]string{}, []drawn(nil)
	for _, one := range draws.drawn {
		if text, lands := draws.find(one, landings); lands {
			inUse[one.site], landed = text, append(landed, one)
		}
	}
	live := slices.Collect(maps.Values(inUse))
	// Keys and certificates fit each other, so either all that are in use stay, or none.
	hasAllKeys := !draws.Renews
	for _, one := range landed {
		// A new call may have the site of an old one that has moved.
		if before := draws.Remembered[drawnPrefix+Digest(one.site)]; inUse[one.site] == "" && (one.isPEM || !slices.Contains(live, before)) {
			inUse[one.site] = before
		}
		hasAllKeys = hasAllKeys && (!one.isPEM || inUse[one.site] == one.text || canReplace(inUse[one.site], one.text))
	}
	for _, one := range landed {
		text := inUse[one.site]
		if text == "" && slices.Contains(live, one.text) && !one.isPEM {
			differs = true
			continue
		} else if text == "" || (one.isPEM && !hasAllKeys) {
			text = one.text
		}
		draws.kept[one.site], differs = text, differs || text != one.text
	}
	return differs
}

func (draws *Draws) find(one drawn, landings []landing) (inUse string, lands bool) {
	if one.text == "" {
		return "", false
	}
	for _, place := range landings {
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
