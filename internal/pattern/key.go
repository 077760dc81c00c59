package pattern

import (
	"strings"

	"github.com/sonde-tools/sonde/internal/symbols"
)

// Key takes from a name the counters and hashes that change with no change
// in meaning. variant says which of the compiler's copies of the function it is.
func Key(name string) (key, variant string) {
	key = name
	for {
		dot := strings.LastIndexByte(key, '.')
		if dot <= 0 {
			break
		}
		switch word := key[dot+1:]; word {
		case "isra", "constprop", "part", "specialized", "clone", "cold", "localalias":
			variant += "." + word
		case "llvm", "lto_priv", "__uniq":
		default:
			if stem := strings.TrimRight(word, digits); stem == "stmp_" {
				return key[:dot+1] + stem, "" // Go's numbered static temporaries
			} else if stem != "" || word == "" {
				return withoutRustHash(key), variant
			}
		}
		key = key[:dot]
	}
	return withoutRustHash(key), variant
}

const digits = "0123456789"

func withoutRustHash(name string) string {
	if isLegacyRust(name) {
		return name[:len(name)-legacyHashLen] + "E"
	}
	if strings.HasPrefix(name, "_R") { // here the hashes are inside, and the demangler leaves them out
		return symbols.Demangle(name)
	}
	return name
}

const legacyHashLen = len("17h0123456789abcdefE")

// IsRust reports whether rustc mangled a name.
func IsRust(name string) bool { return isLegacyRust(name) || strings.HasPrefix(name, "_R") }

func isLegacyRust(name string) bool {
	n := len(name) - legacyHashLen
	return n > 0 && strings.HasPrefix(name, "_ZN") && strings.HasPrefix(name[n:], "17h") && strings.TrimLeft(name[n+3:], digits+"abcdef") == "E"
}
