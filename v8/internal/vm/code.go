package vm

import (
	"encoding/binary"

	"github.com/sonde-tools/sonde/process"
)

// A Kind says what made some machine code.
type Kind uint8

// The kinds. A Stub is a wrapper. A Trampoline is the copy of the interpreter's
// entry that each function gets under --interpreted-frames-native-stack.
const (
	Stub Kind = iota
	Trampoline
	RegExp
	Baseline
	Maglev
	Turbofan
)

func (k Kind) String() string {
	return [...]string{"stub", "trampoline", "regexp", "baseline", "maglev", "turbofan"}[k]
}

// A Code is machine code that V8 has compiled on its heap.
type Code struct {
	process.Range
	Kind Kind

	positions []byte // for baseline code, its table of bytecode offsets
	// The rest is for optimised code.
	function *Function
	inlined  []inlinedCall
	calls    map[int]position // see callPositions
}

type inlinedCall struct {
	caller position
	callee *Function
}

// A codeID tells code from any that later has its address.
type codeID struct {
	process.Range
	object, deoptimization, positions Value
}

// CodeAt returns the code that holds an address, or nil. A function's present code need not
// be what its frames run, and no index of code is described, so it searches back for the code's header.
func (h *Heap) CodeAt(addr process.Addr) *Code {
	const largest = 4 << 20
	lowest := addr - min(addr, largest)
	if m := h.target.MappingAt(addr); m != nil {
		lowest = max(lowest, m.Start)
	}
	headerSize, headerType := process.Addr(h.stream.header), h.types.stream
	if headerType == Absent { // the instructions are in the Code itself
		headerSize, headerType = process.Addr(h.code.start), h.types.code
	}
	r := process.Reader{Memory: h.memory}
	for start := addr &^ (codeAlignment - 1); start > lowest && r.Err == nil; start -= codeAlignment {
		object := Value(start-headerSize) + objectTag
		if !Value(r.U64(object.at(0))).IsObject() || h.typeOf(object) != headerType {
			continue
		}
		if headerType == h.types.stream {
			object = h.forwarded(h.field(object, h.stream.code))
			if h.typeOf(object) != h.types.code || process.Addr(h.field(object, h.code.start)) != start {
				continue
			}
		}
		if extent := (process.Range{Start: start, End: start + process.Addr(uint32(h.int32(object, h.code.size)))}); extent.Contains(addr) {
			return h.readCode(codeID{extent, object, h.field(object, h.code.deoptimization), h.field(object, h.code.positions)})
		}
		break
	}
	return nil
}

func (h *Heap) readCode(id codeID) *Code {
	if known := h.codes.get(id); known != nil {
		return known
	}
	c := &Code{Range: id.Range}
	switch kind := h.int32(id.object, h.code.flags) & h.code.kindMask >> h.code.kindShift; {
	case kind == h.regexpKind-1: // BUILTIN
		c.Kind = Trampoline
	case kind == h.regexpKind:
		c.Kind = RegExp
	case kind >= h.code.baselineKind: // the tiers are the last kinds
		c.Kind = min(Baseline+Kind(kind-h.code.baselineKind), Turbofan)
	}
	var whole bool
	if c.positions, whole = h.byteArray(id.positions); c.Kind > Baseline {
		whole = whole && h.readInlining(c, h.forwarded(id.deoptimization))
	}
	if c.Kind == Maglev && len(c.positions) == 0 && h.deoptOffsetMode != 0 {
		c.calls = h.callPositions(id)
	}
	if whole {
		h.codes.put(id, c)
	}
	return c
}

// readInlining reads optimised code's functions from its DeoptimizationData, and reports whether all could be.
func (h *Heap) readInlining(c *Code, data Value) bool {
	table, whole := h.byteArray(h.element(data, h.deoptimization.inlining))
	if c.function = h.function(h.element(data, h.deoptimization.shared)); c.function == nil {
		return false
	}
	literals := h.element(data, h.deoptimization.literals)
	functions := map[int]*Function{-1: c.function}
	const mostCalls = 1 << 16
	for ; len(table) >= inliningPositionSize && len(c.inlined) < mostCalls; table = table[inliningPositionSize:] {
		index := int(int32(binary.LittleEndian.Uint32(table[wordSize:])))
		callee, known := functions[index]
		if !known {
			callee = h.function(h.element(literals, index))
			functions[index] = callee
		}
		whole = whole && callee != nil && callee.lines != nil
		c.inlined = append(c.inlined, inlinedCall{position(binary.LittleEndian.Uint64(table)), callee})
	}
	return whole && c.function.lines != nil
}

// Calls returns the calls at an address of optimised code, the innermost first. All but the last were inlined.
func (h *Heap) Calls(c *Code, addr process.Addr) (calls []Call) {
	p := h.positionAt(c.positions, int(addr-c.Start))
	if c.calls != nil {
		p = c.calls[int(addr-c.Start)+1]
	}
	for limit := len(c.inlined); p.inlining() >= 0; {
		i := p.inlining()
		if i >= limit { // a caller is numbered before what is inlined into it
			return []Call{{}, c.function.at(-1)}
		}
		calls = append(calls, c.inlined[i].callee.at(p.inSource()))
		p, limit = c.inlined[i].caller, i
	}
	return append(calls, c.function.at(p.inSource()))
}
