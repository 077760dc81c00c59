package coreclr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/gcheap"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/wiring/still"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Heap lists the objects and roots of a target's collected heap. The runtimes are those that walk its stacks.
func Heap(target *process.Target, request *heap.Request, runtimes func() []stack.Runtime) (*heap.Graph, error) {
	if request.HPROF != nil {
		return nil, advice.Errorf("HPROF is a format for Java's heaps, and this one is .NET's; keep a core instead")
	}
	scanner, err := newFrameScanner(target, runtimes())
	if err != nil {
		return nil, err
	}
	defer scanner.Close()
	lister, err := gcheap.NewLister(scanner.vm, request)
	if err != nil {
		return nil, err
	}
	if request.Live != nil {
		scanner.rehearse()
	}
	var fields []heap.Field
	pause, err := whileStill(scanner.vm, request, func(v *vm.View) error {
		threads, references, err := scanner.scan()
		if err != nil {
			return err
		}
		if request.Object != 0 {
			fields = inspect(v.Fork(), request.Object)
		}
		return lister.List(v, threads, references)
	})
	if err != nil {
		return nil, err
	}
	g, err := lister.Graph()
	if err != nil {
		return nil, err
	}
	g.Pause, g.Fields, g.Warnings = pause, fields, append(g.Warnings, scanner.doubts()...)
	return g, nil
}

var errCollecting = errors.New("a garbage collection is moving the objects")

// whileStill runs fn once: on a core, or on a live process that it holds between two collections.
func whileStill(runtime *vm.VM, request *heap.Request, fn func(*vm.View) error) (time.Duration, error) {
	began := time.Now()
	unlessCollecting := func(fn func(*vm.View) error) error {
		v := runtime.View(runtime.Target.NewCache())
		// The other phases leave the heap readable, but for a moment here and there.
		busy := v.Moving() || request.Live != nil && time.Since(began) < still.Patience/4 && (v.Collecting() || v.Sweeping())
		if v.Err == nil && busy {
			return errCollecting
		} else if v.Err != nil {
			return gcheap.Unreadable(v, "the collector's state")
		}
		return fn(v)
	}
	peek := func() error { return unlessCollecting(func(*vm.View) error { return nil }) }
	return still.Read(request.Context, request.Live, errCollecting, peek, func() error { return unlessCollecting(fn) })
}

// inspect returns the fields or first elements of an object. That there is none is for the graph to tell.
func inspect(v *vm.View, object process.Addr) (fields []heap.Field) {
	c := v.Class(v.Pointer(object) &^ 7)
	if v.Err != nil || c.Type == nil {
		return nil
	}
	if text := quoteString(v, object); text != "" {
		return []heap.Field{{Name: "(text)", Type: "string", Value: text}, {Name: "length", Type: "int32", Value: fmt.Sprint(v.U32(object + 8))}}
	}
	if c.Type.Element == nil {
		return appendFields(nil, v, "", object, 8, v.Leaves(c.Type), c.References)
	}
	leaves := []vm.Variable{{Shape: v.ShapeOf(c.Type.Element)}}
	if leaves[0].Element == metadata.ValueType && leaves[0].Type != nil {
		leaves = v.Leaves(leaves[0].Type)
	}
	length := process.Addr(v.U32(object + 8))
	for i := range min(length, heap.MostElements) {
		fields = appendFields(fields, v, fmt.Sprintf("[%d]", uint64(i)), object+i*c.Stride, c.Base-8, leaves, c.References)
	}
	return append(fields, heap.Field{Name: "length", Type: "int32", Value: fmt.Sprint(uint64(length))})
}

// appendFields adds leaves that start at an offset from base. References count from base.
func appendFields(fields []heap.Field, v *vm.View, prefix string, base, first process.Addr, leaves []vm.Variable, references []process.Addr) []heap.Field {
	for i := range leaves {
		leaf := &leaves[i]
		f := heap.Field{Name: prefix + leaf.Name, Type: leaf.Shape.Name}
		if prefix != "" && leaf.Name != "" {
			f.Name = prefix + "." + leaf.Name
		}
		if leaf.Element != metadata.Class && leaf.Element != metadata.ValueType {
			f.Value = valuePrinter{new(stack.Values), v}.at(base+first+leaf.Offset, &leaf.Shape, false)
			fields = append(fields, f)
			continue
		}
		// Of a struct whose type is not known, the collector still knows the references.
		count := len(fields)
		for at, _ := slices.BinarySearch(references, first+leaf.Offset); at < len(references) && len(fields)-count < heap.MostElements; at++ {
			if vm.LeafAt(leaves, references[at]-first).Offset != leaf.Offset {
				break
			}
			f.Target, f.Value = v.Pointer(base+references[at]), "null"
			if f.Target != 0 {
				f.Value = quoteString(v.Fork(), f.Target)
			}
			f.Type = cmp.Or(f.Type, "object")
			fields = append(fields, f)
		}
		if len(fields) == count {
			f.Value = "{…}"
			fields = append(fields, f)
		}
	}
	return fields
}

// quoteString quotes the start of a string. It is empty for any other object.
func quoteString(v *vm.View, object process.Addr) string {
	const longest = 1000
	if !v.IsCore(v.TypeOf(object), "System.String") {
		return ""
	}
	units, length := v.Chars(object, longest)
	if length > longest {
		return strconv.Quote(vm.DecodeUTF16(units) + "…")
	}
	return strconv.Quote(vm.DecodeUTF16(units))
}
