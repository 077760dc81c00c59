package vm

import "cmp"

// A Function is what a SharedFunctionInfo says: all closures of one piece of source share it.
type Function struct {
	Name, Script string
	start        int // in the source
	lines        *lines
	shared       Value
}

// A Call is a place in a function. Function is nil if it is unknown.
type Call struct {
	*Function
	// Line is 0 if the source cannot be read.
	Line int
	// AtStart says that Line is the function's first, because V8 has no record of the place.
	AtStart bool
}

// anonymous is V8's word for a function or a script that has no name.
const anonymous = "<anonymous>"

func (f *Function) at(position int) Call {
	switch {
	case f == nil:
		return Call{}
	case position < 0:
		return Call{f, f.lines.at(f.start), true}
	}
	return Call{f, f.lines.at(position), false}
}

// function returns nil unless the value is the whole SharedFunctionInfo of a compiled function.
func (h *Heap) function(shared Value) *Function {
	if h.typeOf(shared) == h.types.sharedWrapper {
		shared = h.forwarded(h.field(shared, h.wrapperShared))
	}
	script := h.forwarded(h.field(shared, h.shared.script))
	if h.typeOf(script) == h.types.debugInfo {
		script = h.field(script, debugInfoScript)
	}
	scope := h.forwarded(h.field(shared, h.shared.nameOrScope))
	if h.typeOf(shared) != h.types.shared || h.typeOf(script) != h.types.script || h.typeOf(scope) != h.types.scopeInfo {
		return nil
	}
	name, start, ok := h.readScope(scope)
	file, fileOK := h.optionalName(h.field(script, h.script.name))
	if !ok || !fileOK {
		return nil
	}
	if name == "" && h.typeOf(h.field(script, h.script.evalCaller)) == h.types.shared {
		name = "eval"
	}
	return &Function{cmp.Or(name, anonymous), cmp.Or(file, anonymous), start, h.linesOf(script), shared}
}

// NameOf returns the name of a closure of the function. One whose name was
// computed, as in {[key]() {}}, has it as the only property within the object.
func (h *Heap) NameOf(f *Function, closure Value) string {
	closure = h.forwarded(closure)
	if h.sharedOf(closure) != f.shared {
		return f.Name
	}
	shape := h.field(closure, 0)
	if first := int(uint8(h.int32(shape, h.mapProperties))); first+1 == int(uint8(h.int32(shape, h.mapSize))) {
		if name, ok := h.name(h.field(closure, first*wordSize)); ok {
			return cmp.Or(name, f.Name)
		}
	}
	return f.Name
}

// readScope finds a function's name and start in its ScopeInfo. After the fixed fields come the names
// of the context's locals and a word about each; then the function's name and its slot; then, unless
// it is a whole script, the name that the parser inferred. Up to V8 12.7 the start follows; later it is a fixed field.
func (h *Heap) readScope(scope Value) (name string, start int, ok bool) {
	word := func(i int) Value { return h.field(scope, (1+i)*wordSize) }
	locals, ok := word(h.scope.localCount).Smi()
	if !ok || locals < 0 {
		return "", 0, false
	}
	at := h.scope.firstLocal + 2*locals
	if locals >= inlinedLocalNames {
		at = h.scope.firstLocal + 1 + locals
	}
	name, ok = h.optionalName(word(at))
	if name == "" && ok {
		name, ok = h.optionalName(word(at + 2))
	}
	startAt := at + 2
	if firstFixed := h.scope.localCount + 1; firstFixed < h.scope.firstLocal {
		startAt = firstFixed
	} else if word(startAt).IsObject() {
		startAt++
	}
	start, _ = word(startAt).Smi()
	return name, start, ok
}

// optionalName reads a field that has a string, or for none a Smi or another object.
func (h *Heap) optionalName(v Value) (string, bool) {
	if _, isSmi := v.Smi(); isSmi {
		return "", true
	}
	if t := h.typeOf(h.forwarded(v)); t >= h.types.firstNonString {
		return "", t != noType
	}
	return h.name(v)
}
