package heap

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/format/hprof"
	"github.com/sonde-tools/sonde/process"
)

// inspect returns the fields or first elements of an object. That there is none is for the graph to tell.
func (c *census) inspect(addr process.Addr) (fields []heap.Field) {
	r := c.r
	add := func(f field) {
		shown := heap.Field{Name: f.name, Type: f.kind.String()}
		if f.kind != hprof.Object {
			shown.Value = hprof.Value(shown.Type, r.Uint(addr+f.offset, f.kind.Size(0)))
		} else if target := r.RefAt(addr + f.offset); target != 0 {
			shown.Target, shown.Value = process.Addr(target), c.text(target)
		} else {
			shown.Value = "null"
		}
		fields = append(fields, shown)
	}
	_ = r.Try(func() {
		s := c.shapeAt(r.ClassOf(vm.Object(addr)).Addr)
		switch {
		case s == nil:
		case c.mirrors[addr] != nil:
			for _, f := range c.mirrors[addr].statics {
				add(field{"static " + f.name, f.offset, f.kind})
			}
		case s.class.Layout.IsArray():
			length := process.Addr(r.Uint(addr+s.lengthAt, 4))
			for i := range min(length, heap.MostElements) {
				add(field{fmt.Sprintf("[%d]", uint64(i)), s.fixed + i<<s.shift, s.element})
			}
			fields = append(fields, heap.Field{Name: "length", Type: "int", Value: strconv.Itoa(int(length))})
		default:
			for _, f := range s.fields {
				add(f)
			}
			if text := c.text(vm.Object(addr)); text != "" {
				fields = append(fields, heap.Field{Name: "(text)", Type: "java.lang.String", Value: text})
			}
		}
	})
	return fields
}

// text quotes the start of a string. It is empty for any other object.
func (c *census) text(o vm.Object) (text string) {
	r := c.r
	_ = r.Try(func() {
		s, isString := r.As(o, "java.lang.String")
		if !isString {
			return
		}
		var order binary.ByteOrder = binary.LittleEndian
		if s.Has("coder") && s.Uint("coder", 1) == 0 {
			order = nil
		}
		array := s.Ref("value")
		layout := r.ClassOf(array).Layout
		size := r.Uint(process.Addr(array)+c.format.LengthOffset, 4) << layout.ElementShift()
		if data := r.Bytes(process.Addr(array)+layout.ArrayHeader(), min(size, 2*hprof.LongestString+2)); r.OK() {
			text = strconv.Quote(hprof.Text(data, order))
		}
	})
	return text
}
