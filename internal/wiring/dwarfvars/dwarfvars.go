// Package dwarfvars reads the variables of frames that DWARF describes: those of C, C++, Rust and Go.
// Package dwarf finds where a variable is; this one supplies the target's state, and words the value.
package dwarfvars

import (
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A Reader serves one target. It is safe for concurrent use.
type Reader struct {
	target *process.Target
	table  func(*process.Module) *symbols.Table
	places sync.Map // of placeKey to *place
	names  sync.Map // of process.Addr to the name of a function
	types  sync.Map // of *process.Module to the process.Addr of Go's runtime.types
}

// New returns a reader that finds each module's debug information through table.
// That may give nil for a module that is never entered.
func New(target *process.Target, table func(*process.Module) *symbols.Table) *Reader {
	return &Reader{target: target, table: table}
}

type placeKey struct {
	module *process.Module
	pc     stack.PC
}

// A place is what all frames at one PC share.
type place struct {
	once mapfile.Once
	// site is nil if the PC is not described. With err, some of it may be missing.
	site *dwarf.Site
	err  error
	// inPrologue says that the function may not have stored its arguments yet.
	inPrologue bool
}

func (r *Reader) place(m *process.Module, pc stack.PC) *place {
	known, ok := r.places.Load(placeKey{m, pc})
	if !ok {
		known, _ = r.places.LoadOrStore(placeKey{m, pc}, new(place))
	}
	p := known.(*place)
	p.once.Do(func() {
		data, addr := r.table(m).DWARF(), uint64(pc.Lookup()-m.Bias)
		if data == nil {
			return
		}
		if p.site, p.err = data.Site(addr); p.site != nil && pc.IsExact() {
			here, _ := data.Frames(addr)
			start, _ := data.Frames(p.site.Entry)
			p.inPrologue = len(here) == 1 && len(start) == 1 && here[0].Line == start[0].Line
		}
	})
	return p
}

// functionAt names the function that starts at an address, if one does.
func (r *Reader) functionAt(addr process.Addr) string {
	known, ok := r.names.Load(addr)
	if !ok {
		known = ""
		if m := r.target.ModuleAt(addr); m != nil && r.table(m) != nil {
			known = r.table(m).NameAt(uint64(addr - m.Bias))
		}
		r.names.Store(addr, known)
	}
	return known.(string)
}

// Enter gives a Scope to each of the frames that a stepper has just described at the cursor, in a module.
// Callee is what Enter returned for the stepper's previous frame, or nil.
func (r *Reader) Enter(c *stack.Cursor, m *process.Module, frames []stack.Frame, callee *Call) *Call {
	call := &Call{reader: r, module: m, pc: c.PC, regs: c.Regs}
	if c.PC == stack.Exact(c.Thread.PC) && c.Thread.Regs != nil && c.Regs == *c.Thread.Regs { // the innermost frame
		call.vectors = c.Thread.Vectors
	}
	if callee != nil && callee.returns == c.PC && callee.cfa == c.SP() {
		callee.caller = call
	}
	for i := range frames {
		outward := len(frames) - 1 - i
		frames[i].Scope = stack.NewScope(nil, func(v *stack.Values) { call.inspect(v, outward, len(frames)) })
	}
	return call
}

// inspect reads one of the count frames at the call's PC, which has others outward of it.
func (c *Call) inspect(v *stack.Values, outward, count int) {
	p, scope := c.reader.place(c.module, c.pc), v.Frame.Scope
	if p.err != nil {
		scope.Note = "variables may be missing: " + p.err.Error()
	}
	switch {
	case p.site == nil && p.err == nil:
		scope.Note = "no debug information"
		return
	case p.site == nil:
		return
	case outward > 0 && count != len(p.site.Calls): // Go's frames are from its own tables
		scope.Note = "no debug information for this inlined call"
		return
	}
	in := &activation{call: c, values: v, site: p.site}
	w := &writer{activation: in, Values: v}
	locals := p.site.Calls[len(p.site.Calls)-1-outward]
	for i := range locals {
		local := &locals[i]
		declaredLater := !local.Argument && v.Frame.Line > 0 && local.Line >= v.Frame.Line
		if p.site.Language == dwarf.Go && (declaredLater && local.Line > v.Frame.Line || strings.ContainsAny(local.Name[:1], "~.#")) {
			continue // it is not in scope yet, or is the compiler's own
		}
		in.followed, in.live = false, false
		variable := w.variable(local)
		if c.LivePointers != nil && in.followed && !in.live && variable.Value != "" {
			variable.Note = "no longer in use, so what it points to may have been reused"
		}
		if local.InFrame && (declaredLater || p.inPrologue) && variable.Value != "" {
			variable.Note = "may not be set yet"
		}
		v.Add(variable)
	}
}

func (w *writer) variable(local *dwarf.Local) stack.Var {
	variable := stack.Var{Name: local.Name, Type: local.Type.String(), Argument: local.Argument}
	storage, err := w.site.Locate(local, w.activation)
	o := object{local.Type, &storage, 0}
	if w.site.Language == dwarf.Go {
		o, err = w.goVariable(&variable, o, err)
	}
	if err == nil {
		variable.Value, err = w.value(o)
	}
	if err != nil {
		variable.Value, variable.Note = "", err.Error()
	}
	return variable
}
