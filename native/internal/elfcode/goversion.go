package elfcode

import "github.com/sonde-tools/sonde/internal/advice"

// newestGo is the last release whose moduledata and internal/abi this package
// has been held against. Both change without any magic number changing.
const newestGo = "go1.27"

// refuseGo is the error for a layout that would give hundreds of false changes.
func (f *file) refuseGo(why string) error {
	return advice.Errorf("%s was built with a Go whose layout is not known (%s); sonde reads go1.18 to %s, so upgrade it or build with one of those", f.Name, why, newestGo)
}
