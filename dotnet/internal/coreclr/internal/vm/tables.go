package vm

import (
	"bytes"
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
)

// tables reads the constant tables of a library from its file, where each pointer
// is a relocation. A small dump does not have them in memory.
type tables struct {
	file     *elf.File
	bias     Addr
	pointers []pointer // by slot
}

type pointer struct{ slot, value uint64 }

func (v *View) readTables(m *process.Module) (t tables) {
	var err error
	t.bias = m.Bias
	if t.file, err = modulefile.Of(m); err != nil {
		v.failf("%w", err)
		return t
	}
	section := t.file.Section(".rela.dyn")
	if section == nil {
		v.failf("%s has no relocations", m.Path)
		return t
	}
	const entrySize = 24
	data := t.file.From(section.Addr)
	for data = data[:min(section.Size, uint64(len(data)))]; len(data) >= entrySize; data = data[entrySize:] {
		if binary.LittleEndian.Uint64(data[8:]) == uint64(stdelf.R_X86_64_RELATIVE) {
			t.pointers = append(t.pointers, pointer{binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[16:])})
		}
	}
	slices.SortFunc(t.pointers, func(a, b pointer) int { return cmp.Compare(a.slot, b.slot) })
	return t
}

// pointer returns the pointer in a slot, or 0.
func (t *tables) pointer(slot uint64) uint64 {
	if i, ok := slices.BinarySearchFunc(t.pointers, slot, func(p pointer, slot uint64) int { return cmp.Compare(p.slot, slot) }); ok {
		return t.pointers[i].value
	}
	return 0
}

// text returns the identifier that a slot points to, or "". It refers to the file.
func (t *tables) text(slot uint64) string {
	const longest = 128
	data := t.file.From(t.pointer(slot))
	name, _, ended := bytes.Cut(data[:min(len(data), longest)], []byte{0})
	if !ended || bytes.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return ""
	}
	return binread.View(name)
}

// find returns the first slot that points to a string, or 0.
func (t *tables) find(text string) uint64 {
	wanted := []byte(text + "\x00")
	for i := range t.file.Segments {
		segment := &t.file.Segments[i]
		if at := bytes.Index(t.file.SegmentData(segment), wanted); at >= 0 {
			if p := slices.IndexFunc(t.pointers, func(p pointer) bool { return p.value == segment.Addr+uint64(at) }); p >= 0 {
				return t.pointers[p].slot
			}
			break
		}
	}
	return 0
}

// View implements process.Memory, for the library as the loader left it.
func (t *tables) View(addr Addr) ([]byte, error) {
	if value := t.pointer(uint64(addr - t.bias)); value != 0 {
		return binary.LittleEndian.AppendUint64(nil, value+uint64(t.bias)), nil
	}
	if data := t.file.From(uint64(addr - t.bias)); len(data) > 0 {
		return data, nil
	}
	return nil, &process.UnreadableError{Addr: addr, Reason: "it is not in " + t.file.Name}
}
