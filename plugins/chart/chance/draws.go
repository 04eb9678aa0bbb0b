// Package chance stands in for the template functions that give something else each time, so that nothing rolls at rest.
//
// A random value comes from the parent's secret seed and the place that asks for it. Where the live objects show that
// another was drawn, by Helm or by a revision that asked elsewhere, that one is kept: see [Draws.Recover].
package chance

import (
	"crypto/hmac"
	cryptorand "crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"github.com/google/uuid"
)

const (
	drawnPrefix   = "drawn."
	maxRemembered = 256

	digits  = "0123456789"
	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	symbols = " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

// Source is what the draws depend on. Seed and RSAKey are empty until the host has been asked for them.
type Source struct {
	Seed func() string
	// RSAKey takes a name such as rsa-2048-0a1b, which has the key's size.
	RSAKey func(name string) string
	// File is the template that is being rendered.
	File func() string
	Now  time.Time
	// Remembered is what [Draws.Memory] gave the last time.
	Remembered map[string]string
	// Renews passes over the keys and certificates that are in use.
	Renews bool
}

// Draws are those of one parent, over one or more passes of its chart.
type Draws struct {
	Source
	// IsUsed tells whether the last pass called any of the functions.
	IsUsed bool
	// drawn are the texts of the last pass that can be looked for in its objects.
	drawn []drawn
	// kept are the texts that are in use, by site.
	kept         map[string]string
	pins         map[string]string
	certificates map[string]Certificate
	calls        map[string]int
	isProbe      bool
}

// drawn has a site, which tells a call from the others: its file, its function, its arguments, and how many such came before.
type drawn struct {
	site, text string
	isPEM      bool
}

// New has kept nothing yet.
func New(source Source) *Draws {
	return &Draws{Source: source, kept: map[string]string{}, pins: map[string]string{}, certificates: map[string]Certificate{}, calls: map[string]int{}}
}

// Memory gives what the next render is to be told, by names that a Secret can have. A text that is no longer drawn
// stays, since a rollback or a switch in the values may bring it back.
func (draws *Draws) Memory() map[string]string {
	memory := maps.Clone(draws.pins)
	for name, text := range draws.Remembered {
		if strings.HasPrefix(name, drawnPrefix) && len(draws.Remembered) < maxRemembered {
			memory[name] = text
		}
	}
	for site, text := range draws.kept {
		memory[drawnPrefix+Digest(site)] = text
	}
	return memory
}

// StartPass comes before each render. A probe gives something else for the time, and for all that isn't kept.
func (draws *Draws) StartPass(isProbe bool) {
	draws.IsUsed, draws.drawn, draws.calls, draws.isProbe = false, nil, map[string]int{}, isProbe
}

func (draws *Draws) site(call ...any) string {
	name := fmt.Sprintln(draws.File(), call)
	draws.IsUsed = true
	draws.calls[name]++
	return fmt.Sprint(name, draws.calls[name])
}

func (draws *Draws) stream(site string, attempt int) *rand.ChaCha8 {
	mac := hmac.New(sha256.New, []byte(draws.Seed()))
	mac.Write(fmt.Append(nil, site, attempt, draws.isProbe))
	return rand.NewChaCha8([32]byte(mac.Sum(nil)))
}

func (draws *Draws) text(make func(*rand.ChaCha8) string, call ...any) string {
	site := draws.site(call...)
	text, isKept := draws.kept[site]
	if !isKept {
		// A new call may have the site that a kept text was first drawn at.
		if text = make(draws.stream(site, 0)); slices.Contains(slices.Collect(maps.Values(draws.kept)), text) {
			text = make(draws.stream(site, len(draws.kept)))
			if !draws.isProbe {
				draws.kept[site] = text
			}
		}
	}
	draws.drawn = append(draws.drawn, drawn{site, text, false})
	return text
}

func (draws *Draws) from(alphabet string) func(int) string {
	return func(length int) string {
		return draws.text(func(stream *rand.ChaCha8) string {
			text, random := make([]byte, max(length, 0)), rand.New(stream)
			for index := range text {
				text[index] = alphabet[random.IntN(len(alphabet))]
			}
			return string(text)
		}, len(alphabet), length)
	}
}

func read(stream *rand.ChaCha8, count int) []byte {
	bytes := make([]byte, count)
	_, _ = stream.Read(bytes)
	return bytes
}

// salted has one of Sprig's own functions take its salt from the site.
func (draws *Draws) salted(name string) any {
	cryptorand.Reader = draws.stream(draws.site(name), 0)
	return sprig.GenericFuncMap()[name]
}

func (draws *Draws) now() time.Time {
	if draws.IsUsed = true; draws.isProbe {
		return draws.Now.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second)
	}
	return draws.Now
}

// Functions replace Sprig's of the same names.
func (draws *Draws) Functions() template.FuncMap {
	all := template.FuncMap{
		"now":          draws.now,
		"randAlphaNum": draws.from(letters + digits),
		"randAlpha":    draws.from(letters),
		"randNumeric":  draws.from(digits),
		"randAscii":    draws.from(letters + digits + symbols),
		"randBytes": func(count int) string {
			return draws.text(func(stream *rand.ChaCha8) string { return base64.StdEncoding.EncodeToString(read(stream, count)) }, "bytes", count)
		},
		"uuidv4": func() string {
			return draws.text(func(stream *rand.ChaCha8) string { return uuid.Must(uuid.NewRandomFromReader(stream)).String() }, "uuid")
		},
		"randInt": func(least, limit int) int {
			return least + rand.New(draws.stream(draws.site("int", least, limit), 0)).IntN(limit-least)
		},
		"shuffle": func(text string) string {
			return draws.text(func(stream *rand.ChaCha8) string {
				characters := []rune(text)
				rand.New(stream).Shuffle(len(characters), func(a, b int) { characters[a], characters[b] = characters[b], characters[a] })
				return string(characters)
			}, "shuffle", len(text))
		},
		"bcrypt": func(password string) string { return draws.salted("bcrypt").(func(string) string)(password) },
		"htpasswd": func(user, password string) string {
			return draws.salted("htpasswd").(func(string, string) string)(user, password)
		},
		"encryptAES": func(password, text string) (string, error) {
			return draws.salted("encryptAES").(func(string, string) (string, error))(password, text)
		},
	}
	maps.Copy(all, draws.certificateFunctions())
	return all
}

// Digest is short, and names a text without giving it away.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}
