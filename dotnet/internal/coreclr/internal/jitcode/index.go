package jitcode

import (
	"sync"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/interval"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
)

// An index has what cannot be told from the memory at an address, and so has to be
// listed beforehand from the loaded types.
type index struct {
	places interval.Index[vm.Place]
	// values are the objects that static fields hold, where those cannot move.
	values interval.Index[vm.Place]
	images interval.Index[*image]
	blocks map[vm.Addr]string
	// modules has each by its own address and by that of its statics.
	modules map[vm.Addr]*vm.Module

	symbols sync.Map // by *process.Module
}

func (s *source) readIndex() *index {
	x := &index{blocks: map[vm.Addr]string{}, modules: map[vm.Addr]*vm.Module{}}
	v := s.vm.View(s.memory)
	modules := v.Modules()
	if v.Err != nil {
		s.vm.Target.Warnf("static fields have no names: %v", v.Err)
	}
	for _, m := range modules {
		v := s.vm.View(s.memory)
		x.blocks[m.Addr], x.modules[m.Addr] = "module "+m.Name, m
		if local, references := v.ModuleStatics(m); local != 0 {
			x.blocks[local], x.blocks[references] = "statics of "+m.Name, "static references of "+m.Name
			x.modules[local] = m
		}
		if loaded := v.Loaded(m); m.Image != nil {
			x.images.Add(uint64(loaded.Start), uint64(loaded.End), &image{module: m, base: loaded.Start, flat: loaded == m.Flat})
		}
		for _, table := range v.MethodTables(m) {
			x.addType(v.Fork(), table)
		}
		if v.Err != nil {
			s.vm.Target.Warnf("some static fields of %s have no names: %v", m.Name, v.Err)
		}
	}
	x.places.Seal()
	x.values.Seal()
	x.images.Seal()
	return x
}

func (x *index) addType(v *vm.View, table vm.Addr) {
	places := v.Places(table)
	if v.Err != nil {
		return // it is still being loaded, so no code refers to it
	}
	for _, p := range places {
		x.places.Add(uint64(p.Start), uint64(p.End), p)
		if !p.HoldsObject() {
			continue
		}
		// Only an object that cannot move has its address in code, so one that has moved
		// since it was read here does no harm.
		value := v.Fork()
		if object := value.Pointer(p.Start); object != 0 {
			if t := value.TypeOf(object); value.Err == nil && t.Name != "string" && t.Name != "System.RuntimeType" {
				p.Start, p.End = object, object+value.ObjectSize(object, t)
				x.values.Add(uint64(p.Start), uint64(p.End), p)
			}
		}
	}
}

// exports returns a library's symbols by address. Of several, the first is taken.
func (x *index) exports(m *process.Module) map[vm.Addr]string {
	read, _ := x.symbols.LoadOrStore(m, sync.OnceValue(func() map[vm.Addr]string {
		names := map[vm.Addr]string{}
		if f, err := modulefile.Of(m); err == nil {
			table := f.DynamicSymbols()
			for i := table.Len() - 1; i > 0; i-- {
				if symbol := table.At(i); symbol.Value != 0 {
					names[m.Bias+vm.Addr(symbol.Value)] = string(table.Name(symbol))
				}
			}
		}
		return names
	}))
	return read.(func() map[vm.Addr]string)()
}

// An image is a loaded assembly, whose fields may have their data in the file.
type image struct {
	module *vm.Module
	base   vm.Addr
	flat   bool

	once   mapfile.Once
	fields interval.Index[dataField]
}

type dataField struct {
	start   vm.Addr
	content []byte
}

// dataAt returns the data of the field at an address: the compiler's form of a constant array.
func (im *image) dataAt(addr vm.Addr) *meaning {
	im.once.Do(im.readFields)
	field, ok := im.fields.Find(uint64(addr))
	if !ok {
		return nil
	}
	return constant("field data", field.content, addr-field.start)
}

func (im *image) readFields() {
	defer im.fields.Seal()
	r, file := im.module.Metadata, im.module.Image
	for row := uint32(1); row <= r.Rows(metadata.FieldRVA); row++ {
		rva, token := r.Uint(metadata.FieldRVAAddress, row), r.Ref(metadata.FieldRVAField, row)
		data, err := file.From(rva)
		size := fieldSize(r, token)
		if err != nil || size == 0 || size > len(data) {
			continue
		}
		if section := file.SectionAt(rva); im.flat {
			rva += section.Offset - section.RVA
		}
		start := im.base + vm.Addr(rva)
		im.fields.Add(uint64(start), uint64(start)+uint64(size), dataField{start, data[:size]})
	}
}

// fieldSize returns the size of a primitive or of a struct with a stated size, or 0.
func fieldSize(r *metadata.Reader, field metadata.Token) int {
	signature, err := r.Signature(nil, field)
	if err != nil {
		return 0
	}
	element := signature.First()[0]
	if element.Type != metadata.ValueType {
		return int(vm.PrimitiveSize(element.Type))
	}
	if row := r.FindFirst(metadata.ClassLayoutParent, element.Token()); row != 0 {
		return int(r.Uint(metadata.ClassLayoutClassSize, row))
	}
	return 0
}
