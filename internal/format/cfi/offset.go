package cfi

import (
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
)

// At returns the FDE whose Offset is given, for a caller that keeps an index of its own.
func (t *Table) At(offset uint64) (FDE, error) {
	r := binread.At(t.name, t.data, offset)
	fde, ok, err := t.next(&r)
	if !ok && err == nil {
		err = fmt.Errorf("%s has no FDE at %#x", t.name, offset)
	}
	return fde, err
}
