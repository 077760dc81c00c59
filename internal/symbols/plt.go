package symbols

import (
	"bytes"
	stdelf "debug/elf"
	"strings"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// pltName returns "puts@plt" for an address in the stub that jumps to puts, and
// otherwise "". A stub has no symbol; the relocation of its GOT slot names it.
func (t *Table) pltName(address uint64) string {
	if t.file == nil {
		return ""
	}
	for i := range t.file.Sections {
		s := &t.file.Sections[i]
		if address-s.Addr >= uint64(len(s.Data)) || !strings.HasPrefix(s.Name, ".plt") && s.Name != ".iplt" {
			continue
		}
		slot := slotOfAMD64Stub
		if t.file.Machine == elf.MachineARM64 {
			slot = slotOfARM64Stub
		}
		if name := t.slotNames()[slot(s, address-s.Addr)]; name != "" {
			return name + "@plt"
		}
	}
	return ""
}

// slotOfAMD64Stub reads the "jmp *slot(%rip)" that a stub starts with, or returns 0.
func slotOfAMD64Stub(s *elf.Section, offset uint64) uint64 {
	const endbr64, bnd, jump = "\xf3\x0f\x1e\xfa", "\xf2", "\xff\x25"
	size := uint64(16)
	// A stub that is never bound lazily is only the jump and two bytes of padding.
	if first := s.Data[:min(len(s.Data), 8)]; bytes.HasPrefix(first, []byte(jump)) && bytes.HasSuffix(first, []byte("\x66\x90")) {
		size = 8
	}
	code := bytes.TrimPrefix(bytes.TrimPrefix(s.Data[offset&^(size-1):], []byte(endbr64)), []byte(bnd))
	r := binread.New(s.Name, code)
	if string(r.Bytes(2)) != jump {
		return 0
	}
	distance := r.Int(4)
	return s.Addr + uint64(len(s.Data)-r.Len()) + uint64(distance)
}

// slotOfARM64Stub finds the start of the stub that holds an offset, or returns 0.
func slotOfARM64Stub(s *elf.Section, offset uint64) uint64 {
	const longest = 24
	offset &^= arm64.Len - 1
	for back := uint64(0); back < longest && back <= offset; back += arm64.Len {
		r := binread.At(s.Name, s.Data, offset-back)
		if slot, ok := arm64.StubSlot(r.Rest(), s.Addr+offset-back); ok {
			return slot
		}
	}
	return 0
}

// readSlotNames returns the function that each GOT slot is bound to.
func (t *Table) readSlotNames() map[uint64]string {
	names, indirect := map[uint64]string{}, t.indirectFunctions()
	imports := newSymbolTable(t.file, t.file.DynamicSymbols(), false)
	for _, section := range []string{".rela.dyn", ".rela.plt"} {
		s := t.file.Section(section)
		if s == nil {
			continue
		}
		for r := range elf.Relocations(s) {
			switch {
			case r.Symbol != 0 && int(r.Symbol) < imports.Len():
				names[r.Offset] = imports.export(imports.At(int(r.Symbol))).Name
			case section == ".rela.plt": // an IFUNC of this file, given by its resolver
				names[r.Offset] = indirect[uint64(r.Addend)]
			}
		}
	}
	return names
}

// indirectFunctions returns the IFUNCs by the addresses of their resolvers.
func (t *Table) indirectFunctions() map[uint64]string {
	names, ranks := map[uint64]string{}, map[uint64]int{}
	for _, table := range t.symbolTables() {
		for i := range table.Len() {
			if s := table.At(i); s.Type() == stdelf.STT_GNU_IFUNC && rank(s) >= ranks[s.Value] {
				names[s.Value], ranks[s.Value] = table.export(s).Name, rank(s)+1
			}
		}
	}
	return names
}
