package r2r

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A Method is one compiled method, or one instance of a generic method or type.
type Method struct {
	// Token is the MethodDef of a method that is not an instance.
	Token metadata.Token

	// Signature is where an instance is described; see [Decoder.Instance].
	Signature uint32

	// Its runtime functions are Count from First on, the body and then the
	// funclets, and ColdCount from Cold on.
	First, Count    int32
	Cold, ColdCount int32

	// Fixups is where its list of fixups is, or zero; see [Image.Fixups].
	Fixups uint32
}

// Methods lists what the image has compiled, in the order of the code.
func (m *Image) Methods() ([]Method, error) {
	var methods []Method
	if section, ok := m.Sections[MethodDefEntryPoints]; ok {
		c := m.cursorAt("method entry points", section.RVA)
		table := c.array()
		methods = make([]Method, 0, m.Functions())
		for i := uint32(0); i < table.length && c.Err() == nil; i++ {
			if table.seek(&c, i) {
				methods = append(methods, m.entryPoint(&c, Method{Token: metadata.MethodDef.Token(i + 1)}))
			}
		}
		if c.Err() != nil {
			return nil, c.Err()
		}
	}
	if section, ok := m.Sections[InstanceMethodEntryPoints]; ok {
		s := scan{cursor: m.cursorAt("instance entry points", section.RVA)}
		for _, rva := range s.hashtable() {
			s.jump(rva)
			s.method(0)
			methods = append(methods, m.entryPoint(&s.cursor, Method{Signature: rva}))
		}
		if s.Err() != nil {
			return nil, s.Err()
		}
	}
	slices.SortFunc(methods, func(a, b Method) int {
		return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Token, b.Token), cmp.Compare(a.Signature, b.Signature))
	})
	return methods, m.countFunctions(methods)
}

func (m *Image) entryPoint(c *cursor, method Method) Method {
	const hasFixups, sharedFixups = 1, 2
	id := c.unsigned()
	if id&hasFixups != 0 {
		method.Fixups = c.rva()
		if id&sharedFixups != 0 {
			method.Fixups -= c.unsigned()
		}
		id >>= 1
	}
	if id >>= 1; uint64(id) >= uint64(m.Functions()) {
		c.Failf("there is no runtime function %d", id)
	}
	method.First = int32(id)
	return method
}

// countFunctions gives each method the runtime functions up to the next
// method's. Cold parts come after all others, and have a table of their own.
func (m *Image) countFunctions(methods []Method) error {
	pairs, err := m.File.Bytes(m.Sections[HotColdMap])
	if err != nil {
		return fmt.Errorf("hot and cold map: %w", err)
	}
	end := int32(m.Functions())
	for at := len(pairs)/8*8 - 8; at >= 0; at -= 8 {
		cold, hot := int32(binary.LittleEndian.Uint32(pairs[at:])), int32(binary.LittleEndian.Uint32(pairs[at+4:]))
		owner := MethodAt(methods, int(hot))
		if owner == nil || cold >= end || cold <= methods[len(methods)-1].First {
			return fmt.Errorf("hot and cold map: runtime function %d cannot be a cold part", cold)
		}
		owner.Cold, owner.ColdCount, end = cold, end-cold, cold
	}
	for i := len(methods) - 1; i >= 0; i-- {
		if i+1 < len(methods) && methods[i+1].First > methods[i].First {
			end = methods[i+1].First
		}
		methods[i].Count = end - methods[i].First
	}
	return nil
}

// MethodAt returns the method, of those that [Image.Methods] lists, that owns a
// runtime function, or nil.
func MethodAt(methods []Method, function int) *Method {
	i := sort.Search(len(methods), func(i int) bool { return int(methods[i].First) > function }) - 1
	if i < 0 {
		return nil
	}
	if last := &methods[i]; last.Count == 0 || function < int(last.First+last.Count) {
		return last
	}
	for i := range methods {
		if m := &methods[i]; uint32(int32(function)-m.Cold) < uint32(m.ColdCount) {
			return m
		}
	}
	return nil
}

// Fixups appends the import slots that are filled before a method first runs.
func (m *Image) Fixups(dst []codeinfo.Fixup, method *Method) ([]codeinfo.Fixup, error) {
	if method.Fixups == 0 {
		return dst, nil
	}
	data, err := m.File.From(method.Fixups)
	if err == nil {
		dst, _, err = codeinfo.ParseFixups(dst, data)
	}
	if err != nil {
		return dst, fmt.Errorf("list of fixups: %w", err)
	}
	return dst, nil
}
