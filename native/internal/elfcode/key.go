package elfcode

import "strings"

const digits = "0123456789"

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
