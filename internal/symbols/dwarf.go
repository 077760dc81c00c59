package symbols

import "github.com/sonde-tools/sonde/internal/format/dwarf"

// DWARF returns the module's debug information, wherever it was found, or nil.
// It is valid until the table is closed.
func (t *Table) DWARF() *dwarf.Data { return t.debugInfo() }
