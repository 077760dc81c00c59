package jit

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// A factWriter turns a copied method into a function, on one goroutine.
type factWriter struct {
	r         *vm.Reader
	port      *port
	registers []string
	c         *compiled
	f         *code.Function
	text      []byte
	targets   []code.Target
	// objectIDs renumbers one safepoint's scalar-replaced objects, whose own
	// numbers are those of the compiler's nodes.
	objectIDs []int64
}

func (w *factWriter) load(c *compiled, want code.Facets, f *code.Function) error {
	*f = code.Function{Name: c.symbol.Name, Arch: w.port.arch, Blocks: c.blocks[:2:2], Facts: f.Facts[:0], Unknown: c.unknown}
	if len(c.blocks[1].Bytes) == 0 {
		f.Blocks = c.blocks[:1:1]
	}
	if len(c.constants.Bytes) > 0 {
		f.Constants = []code.Block{c.constants}
	}
	w.c, w.f = c, f
	return w.r.Try(func() {
		for facet, write := range [...]func(){code.ABI: w.abi, code.EH: w.handlers, code.GC: w.oopMaps, code.Vars: w.variables, code.Boundaries: w.boundaries} {
			if write != nil && want.Has(code.Facet(facet)) {
				write()
			}
		}
	})
}

// at returns the place of a PC. One at the end of the instructions is a return
// address, and belongs to them.
func (w *factWriter) at(pc process.Addr) code.Target {
	if b := &w.c.blocks[0]; uint64(pc) == b.Address+uint64(len(b.Bytes)) {
		return code.At(0, int64(len(b.Bytes)))
	}
	target, ok := w.c.place(pc)
	if !ok && pc != w.c.blob.Code.End {
		w.r.Failf("a table refers to %v, outside the code", pc)
	}
	return target
}

func (w *factWriter) add(s ...string) {
	for _, part := range s {
		w.text = append(w.text, part...)
	}
}

func (w *factWriter) number(n int64) { w.text = strconv.AppendInt(w.text, n, 10) }

// flush makes a fact of the text and the targets so far.
func (w *factWriter) flush(facet code.Facet, name string, pc process.Addr) {
	w.targets = slices.Insert(w.targets, 0, w.at(pc))
	w.f.AddFact(facet, name, string(w.text), w.targets...)
	w.text, w.targets = w.text[:0], w.targets[:0]
}

func (w *factWriter) place(p vm.Place) {
	if p.OnStack {
		w.add("[", w.port.sp, "+")
		w.number(int64(p.Index))
		w.add("]")
	} else if int(p.Index) < len(w.registers) {
		w.add(w.registers[p.Index])
	} else {
		w.add("register ", strconv.Itoa(int(p.Index)))
	}
}

// Bits of PcDesc::_flags.
var descFlags = [...]string{"reexecute", "method-handle", "returns-oop", "rethrow", "ea-local", "arg-escape"}

// abi describes the frame, and at each safepoint the interpreter frames that it
// would be turned into.
func (w *factWriter) abi() {
	r, b := w.r, w.c.blob
	w.f.Facts = append(w.f.Facts, code.Fact{Facet: code.ABI, Name: "frame", Value: fmt.Sprint(b.FrameSize, " bytes"), Headline: true})
	if b.Code.Contains(b.VerifiedEntry) {
		w.flush(code.ABI, "verified entry", b.VerifiedEntry)
	}
	for _, desc := range r.PCDescs(b) {
		if _, safepoint := r.OopMapAt(b, desc.PC); !safepoint {
			continue
		}
		w.objectIDs = w.objectIDs[:0]
		for bit, name := range descFlags {
			if desc.Flags&(1<<bit) != 0 {
				w.add(name, " ")
			}
		}
		w.values("objects", r.ValueList(b, desc.Objects))
		for i, scope := range r.Scopes(b, desc) {
			if i > 0 {
				w.add("< ")
			}
			w.scope(scope)
			w.add(" ")
			w.values("locals", r.ValueList(b, scope.Locals))
			w.values("stack", r.ValueList(b, scope.Expressions))
			for _, monitor := range r.Monitors(b, scope.Monitors) {
				w.add("lock(")
				w.value(monitor.Object)
				if w.add(" "); monitor.Eliminated {
					w.add("eliminated ")
				}
				w.place(monitor.Box)
				w.add(") ")
			}
		}
		w.text = w.text[:max(len(w.text)-1, 0)]
		w.flush(code.ABI, "deopt", desc.PC)
	}
}

func (w *factWriter) method(scope vm.Scope) *method {
	if int(scope.Method) >= len(w.c.methods) || w.c.methods[scope.Method] == nil {
		w.r.Failf("a scope has no method")
		return w.c.methods[0]
	}
	return w.c.methods[scope.Method]
}

func (w *factWriter) scope(scope vm.Scope) {
	w.add(w.method(scope).name, "@")
	w.number(int64(scope.BCI))
}

func (w *factWriter) values(label string, list []vm.Value) {
	if len(list) == 0 {
		return
	}
	w.add(label, "(")
	for i, v := range list {
		if i > 0 {
			w.add(" ")
		}
		w.value(v)
	}
	w.add(") ")
}

func (w *factWriter) value(v vm.Value) {
	switch v.Kind {
	case vm.InPlace:
		if v.Type == 0 { // dead
			w.add("-")
			return
		}
		w.place(v.Place)
		w.add(w.r.LocationSuffix(v.Type))
	case vm.IntConstant:
		w.number(v.Number)
	case vm.LongConstant:
		w.number(v.Number)
		w.add("L")
	case vm.DoubleConstant:
		w.text = strconv.AppendFloat(w.text, math.Float64frombits(v.DoubleBits()), 'x', -1, 64)
	case vm.OopConstant:
		if v.Number == 0 {
			w.add("null")
		} else if v.Number < int64(len(w.c.objects)) {
			w.targets = append(w.targets, w.c.objects[v.Number].targets[0])
			w.add("$", strconv.Itoa(len(w.targets)))
		} else {
			w.r.Failf("a scope refers to object %d of %d", v.Number, len(w.c.objects))
		}
	case vm.Marker:
		w.add("marker")
	default:
		if !slices.Contains(w.objectIDs, v.Number) {
			w.objectIDs = append(w.objectIDs, v.Number)
		}
		w.add("obj", strconv.Itoa(slices.Index(w.objectIDs, v.Number)))
		if w.values([...]string{vm.NewObject: "=new", vm.NewBox: "=box", vm.MergedObject: "=either"}[v.Kind], v.Parts); len(v.Parts) > 0 {
			w.text = w.text[:len(w.text)-1]
		}
	}
}

// handlers describes the ExceptionHandlerTable and the ImplicitExceptionTable
// (exceptionHandlerTable.hpp).
func (w *factWriter) handlers() {
	b := w.c.blob
	pc := func(offset int32) process.Addr { return b.Code.Start + process.Addr(offset) }
	// Each call has a row with its count and its place, and then a row for each handler.
	const row = 3
	for table := w.c.handlers; len(table) >= row && table[0] > 0 && len(table) > row*int(table[0]); table = table[row*(1+int(table[0])):] {
		for i := range int(table[0]) {
			entry := table[row*(1+i):]
			w.add("bci ", strconv.Itoa(int(entry[0])), " at depth ", strconv.Itoa(int(entry[2])))
			w.targets = append(w.targets, w.at(pc(entry[1])))
			w.flush(code.EH, "catch", pc(table[1]))
		}
	}
	if table := w.c.nullChecks; len(table) > 0 {
		for i := 0; i < int(table[0]) && 2*i+2 < len(table); i++ {
			w.targets = append(w.targets, w.at(pc(table[2*i+2])))
			w.flush(code.EH, "null check", pc(table[2*i+1]))
		}
	}
}

func (w *factWriter) oopMaps() {
	for _, m := range w.r.OopMaps(w.c.blob) {
		for i, v := range w.r.Values(m) {
			if i > 0 {
				w.add(" ")
			}
			w.place(v.Place)
			w.add([...]string{vm.OtherValue: ":value", vm.NarrowOop: ":narrow", vm.DerivedOop: ":into:", vm.SavedRegister: ":saves:"}[v.Kind])
			if v.Kind == vm.DerivedOop || v.Kind == vm.SavedRegister {
				w.place(v.Base)
			}
		}
		w.flush(code.GC, "oops", m.PC)
	}
}

// variables names the locals of the method and of those inlined into it. The
// deoptimisation state says where each is, by its slot.
func (w *factWriter) variables() {
	var methods []*method
	for _, m := range w.c.methods {
		if m != nil && len(m.locals) > 0 && !slices.Contains(methods, m) {
			methods = append(methods, m)
		}
	}
	for _, m := range methods {
		for _, l := range m.locals {
			typeName, _ := vm.TypeName(l.Descriptor)
			w.f.AddFact(code.Vars, "local", fmt.Sprintf("%s %s in slot %d of %s, bci %d to %d", typeName, l.Name, l.Slot, m.name, l.Start, l.Start+l.Length))
		}
	}
}

// boundaries gives the bytecode and the line of each described instruction. A
// descriptor follows its instruction, except at a safepoint poll or a null check.
func (w *factWriter) boundaries() {
	descs := w.r.PCDescs(w.c.blob)
	previous := w.c.blob.Code.Start
	describe := func(start process.Addr) {
		scopes := w.r.Scopes(w.c.blob, descs[0])
		for i, scope := range scopes {
			if i > 0 {
				w.add(" < ")
			}
			w.scope(scope)
		}
		if w.flush(code.Boundaries, "bytecode", descs[0].PC); len(scopes) > 0 {
			if m := w.method(scopes[0]); m.Line(scopes[0].BCI) > 0 {
				w.add(m.File, ":", strconv.Itoa(m.Line(scopes[0].BCI)))
				w.flush(code.Boundaries, code.SourceLine, start)
			}
		}
		descs = descs[1:]
	}
	for i := range w.f.Blocks {
		for in, isCall := range w.port.instructions(&w.f.Blocks[i]) {
			for len(descs) > 0 && descs[0].PC <= in.Start {
				describe(previous)
			}
			if previous = in.End; isCall {
				previous = in.Start
			}
		}
	}
	for len(descs) > 0 {
		describe(previous)
	}
}
