package symbols

import (
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// A name can refer to its own parts, so a short one can demangle to gigabytes.
const (
	maxMangled      = 32 << 10
	maxDemangledLog = 16
)

// Demangle returns the source form of a C++ or Rust symbol, and any other name
// as it is. A suffix such as @plt is kept.
func Demangle(name string) string {
	if text, ok := demanglePlain(name); ok {
		return text
	}
	return demangleWith(name)
}

// demangleFunction leaves out which of the compiler's copies of a function this is.
func demangleFunction(name string) string { return demangleWith(name, demangle.NoClones) }

func isMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}

func demangleWith(name string, options ...demangle.Option) (result string) {
	if !isMangled(name) || len(name) > maxMangled {
		return name
	}
	// The name is the target's, so a fault in the demangler must not end a dump.
	defer func() {
		if recover() != nil {
			result = name
		}
	}()
	symbol, _, _ := strings.Cut(name, "@")
	return demangle.Filter(symbol, append(options, demangle.MaxLength(maxDemangledLog))...) + name[len(symbol):]
}
