package symbols

import (
	"strconv"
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
	text, err := demangle.ToString(keepUnderscores(symbol), append(options, demangle.MaxLength(maxDemangledLog))...)
	if err != nil {
		return name
	}
	return text + name[len(symbol):]
}

// keepUnderscores works round the demangler, which drops the underscore that starts an identifier
// in Rust's legacy scheme: _ZN, identifiers after their lengths, a hash, and E. It doubles each.
func keepUnderscores(symbol string) string {
	const hashSize = len("17h0123456789abcdefE")
	rest, nested := strings.CutPrefix(symbol, "_ZN")
	if !nested || !strings.Contains(rest, "17h") {
		return symbol
	}
	out := "_ZN"
	for {
		if strings.HasPrefix(rest, "17h") && len(rest) >= hashSize && rest[hashSize-1] == 'E' {
			if suffix := rest[hashSize:]; suffix != "" && suffix[0] != '.' {
				return symbol
			}
			return out + rest
		}
		text := strings.TrimLeft(rest, "0123456789")
		size, err := strconv.Atoi(rest[:len(rest)-len(text)])
		if err != nil || size > len(text) {
			return symbol
		}
		identifier := text[:size]
		if strings.HasPrefix(identifier, "_") && !strings.HasPrefix(identifier, "_$") {
			identifier = "_" + identifier
		}
		out, rest = out+strconv.Itoa(len(identifier))+identifier, text[size:]
	}
}
