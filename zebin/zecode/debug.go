package zecode

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/zebin"
)

// Debug information is relocated as if each kernel were loaded at its offset in
// the file, which keeps them apart and fits in 32 bits.
func (p *program) addressOf(symbol zebin.Symbol) uint64 {
	if symbol.Section < len(p.sections) && p.sections[symbol.Section].IsKernel() {
		return p.sections[symbol.Section].Offset() + symbol.Value
	}
	return symbol.Value
}

func (p *program) relocated(name string) *dwarf.Section {
	i := slices.IndexFunc(p.sections, func(s section) bool { return s.Name == name })
	if i < 0 {
		return nil
	}
	data := bytes.Clone(p.sections[i].Data)
	for _, r := range p.sections[i].relocations {
		if field, ok := binread.Slice(data, r.Offset, uint64(r.Type.Width())); ok {
			copy(field, binary.LittleEndian.AppendUint64(nil, p.addressOf(p.symbols[r.Symbol])+uint64(r.Addend)))
		}
	}
	return dwarf.Bytes(data)
}

// debugDigest stands for debug information that cannot be read, so that a change
// in it still shows.
func (p *program) debugDigest() string {
	sum := sha256.New()
	for _, s := range p.sections {
		if strings.HasPrefix(s.Name, ".debug_") {
			sum.Write(s.Data)
		}
	}
	return fmt.Sprintf("debug sections with SHA-256 %x", sum.Sum(nil))
}

// A debugReader gathers the facts of the Vars and Boundaries facets.
type debugReader struct {
	*program
	kernels []int // sections, by offset
	facts   map[int][]code.Fact
}

func (p *program) readDebugInfo() (map[int][]code.Fact, error) {
	if p.file.Section(".debug_info") == nil {
		return nil, nil
	}
	r := debugReader{program: p, facts: make(map[int][]code.Fact)}
	for i, s := range p.sections {
		if s.IsKernel() && len(s.Data) > 0 {
			r.kernels = append(r.kernels, i)
		}
	}
	slices.SortFunc(r.kernels, func(a, b int) int { return cmp.Compare(p.sections[a].Offset(), p.sections[b].Offset()) })
	data := dwarf.New(dwarf.Config{Sections: p.relocated})
	defer data.Close()
	for unit, err := range data.Units() {
		if err == nil {
			err = cmp.Or(r.readLines(unit), r.readVariables(unit))
		}
		if err != nil {
			return nil, fmt.Errorf("%w; %s", err, p.debugDigest())
		}
	}
	return r.facts, nil
}

// kernelAt returns the section that holds an address, or zero.
func (r *debugReader) kernelAt(address uint64) int {
	i, exact := slices.BinarySearchFunc(r.kernels, address, func(k int, a uint64) int { return cmp.Compare(r.sections[k].Offset(), a) })
	if !exact {
		i--
	}
	if i < 0 {
		return 0
	}
	return r.kernels[i]
}

// place clips an address to the kernel's code, since ranges take in the hash.
func (r *debugReader) place(kernel int, address uint64) code.Target {
	s := &r.sections[kernel]
	return code.At(0, int64(min(address-s.Offset(), r.source.Symbols[s.function].Size)))
}

func (r *debugReader) readLines(unit *dwarf.Unit) error {
	rows, err := unit.Rows()
	for _, row := range rows {
		if k := r.kernelAt(row.Address); k != 0 && !row.EndSequence {
			position := fmt.Sprintf("%s:%d", path.Base(row.File), row.Line)
			r.facts[k] = append(r.facts[k], code.Fact{Facet: code.Boundaries, Name: code.SourceLine, Value: position, Targets: []code.Target{r.place(k, row.Address)}})
		}
	}
	return err
}

func (r *debugReader) readVariables(unit *dwarf.Unit) error {
	functions, err := unit.Functions()
	for _, function := range functions {
		if len(function.Ranges) == 0 {
			continue
		}
		k := r.kernelAt(function.Ranges[0].Low)
		if k == 0 {
			continue
		}
		variables, err := function.Variables()
		if err != nil {
			return err
		}
		for _, v := range variables {
			name := cmp.Or(v.Scope, function.Name) + ": " + v.Name
			if len(v.Locations) == 0 {
				r.facts[k] = append(r.facts[k], code.Fact{Facet: code.Vars, Name: name, Value: "optimised out"})
			}
			for _, l := range v.Locations {
				fact := code.Fact{Facet: code.Vars, Name: name, Value: l.Describe(func(address uint64) string { return fmt.Sprintf("%#x", address) })}
				if l.Range != (dwarf.Range{}) {
					fact.Targets = []code.Target{r.place(k, l.Low), r.place(k, l.High)}
				}
				r.facts[k] = append(r.facts[k], fact)
			}
		}
	}
	return err
}
