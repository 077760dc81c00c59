package codeinfo

import (
	"fmt"
	"math"

	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// DebugInfo is a method's debug info, split into its two tables but not decoded.
// The encoding is that of the runtime's vm/debuginfostore.cpp.
type DebugInfo struct {
	// RawBounds and RawVars hold no addresses, so equal bytes mean equal tables.
	RawBounds, RawVars []byte
	packed             bool
}

// instrumentedBounds in place of a size says that a profiler rewrote the IL, and
// that a second table of boundaries follows the first.
const instrumentedBounds = math.MaxUint32

// ParseDebugInfo splits the debug info at the start of data. For ReadyToRun code
// that is after the lookback number; for JIT code, after the flag byte and what
// it announces.
func ParseDebugInfo(data []byte, f Format) (DebugInfo, error) {
	r := bitReader{data: data}
	bounds, skipped := uint64(r.nibbles()), uint64(0)
	if bounds == instrumentedBounds {
		bounds, skipped = uint64(r.nibbles()), uint64(r.nibbles())
	}
	vars := uint64(r.nibbles())
	r.align()
	rest := data[r.pos/8:]
	if bounds+skipped+vars > uint64(len(rest)) {
		r.fail(ErrShort)
	}
	if r.err != nil {
		return DebugInfo{}, fmt.Errorf("debug info: %w", r.err)
	}
	return DebugInfo{RawBounds: rest[:bounds], RawVars: rest[bounds+skipped:][:vars], packed: f.PackedBounds}, nil
}

// IL offsets that stand for no instruction.
const (
	NoMapping = -1
	Prolog    = -2
	Epilog    = -3
)

// A Bound says that the machine code from an offset on came from an IL offset.
type Bound struct {
	Native     uint32
	IL         int32
	StackEmpty bool // the IL stack is empty here, so a statement can start
	Call       bool // the instruction at Native is the call that IL makes
}

// Bounds decodes the map from machine code to IL, in the order of the code.
func (d DebugInfo) Bounds() ([]Bound, error) {
	if len(d.RawBounds) == 0 {
		return nil, nil
	}
	r := bitReader{data: d.RawBounds}
	n := r.nibbles()
	var nativeBits, ilBits int
	if d.packed {
		nativeBits, ilBits = int(r.nibbles())+1, int(r.nibbles())+1
		r.align()
	}
	bounds := make([]Bound, r.count(n, 4))
	var native uint32
	for i := range bounds {
		b := &bounds[i]
		if d.packed {
			b.Call, b.StackEmpty = r.flag(), r.flag()
			native += r.bits(nativeBits)
			b.IL = int32(r.bits(ilBits)) + Epilog
		} else {
			native += r.nibbles()
			b.IL = int32(r.nibbles()) + Epilog
			source := r.nibbles() // ICorDebugInfo::SourceTypes
			b.StackEmpty, b.Call = source&0x02 != 0, source&0x10 != 0
		}
		b.Native = native
	}
	if r.err != nil {
		return nil, fmt.Errorf("debug info boundaries: %w", r.err)
	}
	return bounds, nil
}

// ILOffset returns the IL offset of the instruction at a native offset, by the
// rules of the runtime's own stack traces: a prolog is the method's start and an
// epilog its last IL. It reports false for code that came from no IL.
func ILOffset(bounds []Bound, native uint32) (uint32, bool) {
	found, last := ILMark(bounds, native), int32(0)
	for _, b := range bounds {
		last = max(last, b.IL)
	}
	switch found {
	case NoMapping:
		return 0, false
	case Prolog:
		return 0, true
	case Epilog:
		return uint32(last), true
	}
	return uint32(found), found >= 0
}

// ILMark returns what the bounds say of a native offset: an IL offset, NoMapping, Prolog or Epilog.
func ILMark(bounds []Bound, native uint32) int32 {
	found, at := int32(NoMapping), uint32(math.MaxUint32)
	for _, b := range bounds {
		// Of the entries for one offset, a real IL offset wins over a marker.
		if b.Native <= native && (b.Native != at || b.IL >= 0 || found < 0) {
			found, at = b.IL, b.Native
		}
	}
	return found
}

// A Var says where a variable lives over a range of machine code.
type Var struct {
	Start, End uint32
	// Number counts the arguments and then the locals. Hidden arguments are negative.
	Number int32
	Place
	// Location words the place, whatever its kind.
	Location string
}

// GenericContext is the number of the hidden argument that says what shared generic code is working on.
const GenericContext = -3

// lowestVarNumber is ICorDebugInfo::MAX_ILNUM, the bias of variable numbers.
const lowestVarNumber = -4

// Vars decodes the variable locations.
func (d DebugInfo) Vars() ([]Var, error) {
	if len(d.RawVars) == 0 {
		return nil, nil
	}
	r := bitReader{data: d.RawVars}
	vars := make([]Var, r.count(r.nibbles(), 16))
	for i := range vars {
		v := &vars[i]
		v.Start = r.nibbles()
		v.End = v.Start + r.nibbles()
		v.Number = int32(r.nibbles()) + lowestVarNumber
		v.Location = v.readLocation(&r)
	}
	if r.err != nil {
		return nil, fmt.Errorf("debug info variables: %w", r.err)
	}
	return vars, nil
}

// readLocation decodes an ICorDebugInfo::VarLoc.
func (v *Var) readLocation(r *bitReader) string {
	const ambientSP = 17 // the stack pointer as the prolog leaves it
	register := func() string { return registerName(r.nibbles()) }
	baseNumber := func() uint32 {
		if n := r.nibbles(); n != ambientSP {
			return n
		}
		return uint32(x86.RSP)
	}
	base := func() string { return registerName(baseNumber()) }
	slot := func() string { return fmt.Sprintf("[%s%+#x]", base(), r.signedNibbles()) }
	switch kind := r.nibbles(); kind {
	case 0: // VLT_REG
		n := r.nibbles()
		v.Place = generalPlace(InRegister, n, 0)
		return registerName(n)
	case 1: // VLT_REG_BYREF
		return "[" + register() + "]"
	case 2: // VLT_REG_FP
		v.Kind = InVector
		return fmt.Sprintf("float register %d", r.nibbles())
	case 3: // VLT_STK
		from, offset := baseNumber(), r.signedNibbles()
		v.Place = generalPlace(FromRegister, from, offset)
		return fmt.Sprintf("[%s%+#x]", registerName(from), offset)
	case 4: // VLT_STK_BYREF
		return "[" + slot() + "]"
	case 5: // VLT_REG_REG
		return register() + " and " + register()
	case 6: // VLT_REG_STK
		return register() + " and " + slot()
	case 7: // VLT_STK_REG
		offset := r.signedNibbles()
		return fmt.Sprintf("[%s%+#x] and %s", base(), offset, register())
	case 8: // VLT_STK2
		return "two slots at " + slot()
	case 9: // VLT_FPSTK
		return fmt.Sprintf("st(%d)", r.nibbles())
	case 10: // VLT_FIXED_VA
		return fmt.Sprintf("fixed argument %#x", r.nibbles())
	default:
		r.fail(fmt.Errorf("unknown kind of location %d", kind))
		return ""
	}
}
