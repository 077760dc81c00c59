package binread

import "bytes"

// CommonPrefix returns the start of a, as far as b has the same bytes.
func CommonPrefix(a, b []byte) []byte {
	a = a[:min(len(a), len(b))]
	if bytes.HasPrefix(b, a) {
		return a
	}
	n := 0
	for a[n] == b[n] {
		n++
	}
	return a[:n]
}
