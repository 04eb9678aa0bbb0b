//go:build !wasm

package operon

import (
	"fmt"
	"os"
)

func writeLog(_ Level, message string) { fmt.Fprintln(os.Stderr, message) }
