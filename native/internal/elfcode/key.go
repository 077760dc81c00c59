package elfcode

import (
	"strings"

	"github.com/sonde-tools/sonde/internal/symbols"
)

// splitKey takes from a name the counters and hashes that change with no change
// in meaning. variant says which of the compiler's copies of the function it is.
func splitKey(name string) (key, variant string) {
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

func isRust(name string) bool { return isLegacyRust(name) || strings.HasPrefix(name, "_R") }

func isLegacyRust(name string) bool {
	n := len(name) - legacyHashLen
	return n > 0 && strings.HasPrefix(name, "_ZN") && strings.HasPrefix(name[n:], "17h") && strings.TrimLeft(name[n+3:], digits+"abcdef") == "E"
}

// hotName returns the name of the function that a cold part was split from.
func hotName(name string) (string, bool) {
	if trimmed := strings.TrimRight(name, digits); len(trimmed) < len(name) {
		name = strings.TrimSuffix(trimmed, ".")
	}
	return strings.CutSuffix(name, ".cold")
}

// isLiteral recognises the names that compilers make up for constants. Such a
// constant is part of the functions that use it.
func isLiteral(name string) bool {
	for _, prefix := range [...]string{
		".L", ".str", "str.", "CSWTCH.", "C.", "__func__.", "__FUNCTION__.", "__PRETTY_FUNCTION__.", "__const.", "switch.table.", "reltable.",
		"anon.", "alloc_", "vtable.", "$f32.", "$f64.", "$i32.", "$i64.",
	} {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			return prefix != "alloc_" || len(rest) >= 32 // rustc's carry a hash
		}
	}
	stem := strings.TrimRight(name, digits)
	for _, suffix := range [...]string{"8__func__", "19__PRETTY_FUNCTION__", "12__FUNCTION__", "..stmp_", ".jump"} {
		if strings.HasSuffix(stem, suffix) {
			return true
		}
	}
	return false
}
