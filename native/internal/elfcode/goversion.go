package elfcode

import (
	"go/version"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
)

// newestGo is the last release whose moduledata and internal/abi this package
// has been held against. Both change without any magic number changing.
const newestGo = "go1.27"

// goVersion returns the release that built the file, such as "go1.26", or "".
func (f *file) goVersion() string {
	const magic, flagsAt, inline, textAt = "\xff Go buildinf:", 15, 1 << 1, 32
	s := f.Section(".go.buildinfo")
	if s == nil || len(s.Data) < textAt || string(s.Data[:len(magic)]) != magic || s.Data[flagsAt]&inline == 0 {
		return ""
	}
	r := binread.At("", s.Data, textAt)
	text, _, _ := strings.Cut(strings.TrimPrefix(string(r.Bytes(r.ULEB())), "devel "), " ")
	return version.Lang(text)
}

// refuseGo is the error for a layout that would give hundreds of false changes.
func (f *file) refuseGo(why string) error {
	return advice.Errorf("%s was built with a Go whose layout is not known (%s); sonde reads go1.18 to %s, so upgrade it or build with one of those", f.Name, why, newestGo)
}
