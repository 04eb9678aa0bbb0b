package operon

import (
	"fmt"
	"strings"
)

// Level is how much a line of the log matters.
type Level uint32

// In the contract's order.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Log writes a line to the host's log, or in a native test to stderr.
func Log(level Level, format string, arguments ...any) {
	writeLog(level, validText(fmt.Sprintf(format, arguments...)))
}

// validText keeps a message from trapping the plugin: the contract's strings are UTF-8, and Go's are any bytes.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
