package symbols

import stdelf "debug/elf"

// Variable returns the global variable that holds an address. It reads every symbol, so it is for few questions.
func (t *Table) Variable(address uint64) (Symbol, bool) {
	for _, table := range t.symbolTables() {
		for i := range table.Len() {
			if s := table.At(i); s.Type() == stdelf.STT_OBJECT && s.Defined() && address-s.Value < s.Size {
				return table.export(s), true
			}
		}
	}
	return Symbol{}, false
}
