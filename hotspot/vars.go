package hotspot

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

const (
	mayHaveMoved = "the collector may have moved it since the stack was read"
	mayBeCleared = "it is no longer used, so deoptimisation may have cleared it"
)

// An inspection reads the values of one thread's variables. Of an object it shows
// only what never changes, so the one danger is that the object has moved.
type inspection struct {
	rt     *runtime
	thread *stack.Thread
	began  time.Time // after its frames were copied
	// javaThread is zero for a parked thread, and one that the VM does not list.
	javaThread process.Addr
	// epoch is the collector's state at some time before the copy, or nil.
	epoch    *vm.Collections
	hasMoved bool
}

// inspectPlatform is for a kernel thread, whose JavaThread may be nil.
func (rt *runtime) inspectPlatform(thread *stack.Thread, t *javaThread) *inspection {
	in := &inspection{rt: rt, thread: thread, began: time.Now()}
	if t != nil {
		in.javaThread = t.Addr
	}
	if t != nil && t.java.Object != 0 && !t.planned.IsZero() { // so it was described before its copy
		in.epoch = new(t.epoch)
	}
	return in
}

// moved reports whether the thread has run since its stack was copied.
func (in *inspection) moved() bool {
	in.hasMoved = in.hasMoved || in.rt.target.Moved(&in.thread.Thread)
	return in.hasMoved
}

// add gives a frame one variable.
func (in *inspection) add(values *stack.Values, v *walk.Variable) {
	if v.Note == "" {
		v.Value, v.Note = in.read(values, v)
	}
	values.Add(v.Var)
}

func (in *inspection) read(values *stack.Values, v *walk.Variable) (text, note string) {
	bits, frame := v.Bits, process.Reader{Memory: values.Memory}
	if v.Chunk != nil {
		frame.Memory = process.Copy(v.Chunk.Start, v.Chunk.Data)
	}
	switch {
	case v.At == 0 || v.InCode:
	case sizeOf(v) == 4:
		bits = uint64(frame.U32(v.At))
	default:
		bits = frame.U64(v.At)
	}
	if bits == 0 && v.MayBeCleared {
		note = mayBeCleared
	}
	switch {
	case frame.Err != nil:
		return "", frame.Err.Error()
	case v.Kind != 'L':
		return primitive(values, v.Kind, bits), note
	case bits == 0 && !v.InCode:
		return "null", note
	}
	return in.object(values, v, bits)
}

func sizeOf(v *walk.Variable) int {
	if v.Kind.Slots() == 2 || v.Kind == 'L' && !v.Narrow {
		return vm.Word
	}
	return 4
}

// object words what a reference leads to, given the reference as it was copied.
func (in *inspection) object(values *stack.Values, v *walk.Variable, copied uint64) (text, note string) {
	rt, r := in.rt, in.rt.r
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if !r.Still && rt.refreshed.Before(in.began) { // the cache may be older than the object
		rt.refreshed = time.Now()
		r.Refresh()
	}
	describe := func(ref uint64, thread process.Addr) string {
		if v.Narrow {
			return describeObject(r, values, r.Narrow(uint32(ref)))
		}
		return describeObject(r, values, r.InFrame(process.Addr(ref), thread, v.SP))
	}
	present := func(thread process.Addr) string { return describe(r.Uint(v.At, sizeOf(v)), thread) }
	// Where objects move at any time, a reading counts only if a fresh one agrees.
	concurrent := r.Heap.MovesConcurrently() && !r.Still
	confirmed := func(first string, thread process.Addr) string {
		if concurrent {
			if r.Refresh(); present(thread) != first {
				return ""
			}
		}
		return first
	}
	onStack, owner := v.Chunk == nil && v.At != 0, in.javaThread
	if !onStack {
		owner = 0
	}
	err := r.Stable(func(now vm.Collections) {
		text, note = "", ""
		switch sameEpoch := r.Still || in.epoch != nil && *in.epoch == now; {
		case now.Active:
		case v.InCode:
			text = confirmed(present(0), 0)
		case sameEpoch && !concurrent:
			text = describe(copied, owner)
		case onStack && !in.moved(): // the collector keeps the stack up to date, though not its copy
			if text = confirmed(present(owner), owner); in.moved() {
				text = ""
			}
		case sameEpoch && v.At != 0:
			if text = confirmed(describe(copied, 0), 0); onStack {
				note = stack.MayHaveChanged
			}
		}
	})
	switch {
	case err != nil && !r.Heap.MovesConcurrently():
		return "", "its object cannot be read: " + err.Error()
	case err != nil || text == "":
		return "", mayHaveMoved
	}
	return text, note
}

// describeObject words a string, a box, an enum's constant and a class by value, and any other object by its class.
func describeObject(r *vm.Reader, values *stack.Values, o vm.Object) string {
	if o == 0 {
		return "null"
	}
	class := r.ClassOf(o)
	kind, size := boxed(class.Name)
	switch {
	case class.Layout.IsArray():
		length := r.Uint(process.Addr(o)+r.Heap.LengthOffset, 4)
		return strings.Replace(class.Name, "[", "["+strconv.FormatUint(length, 10), 1)
	case values.Frame.Function == class.Name+".<init>": // it may not have its value yet
	case kind != 0:
		return primitive(values, kind, r.Must(o, class.Name).Uint("value", size))
	case class.Name == "java.lang.String":
		return values.Quote(r.StringStart(o, stack.MaxStringBytes))
	case class.Name == "java.lang.Class":
		if mirrored := r.Mirrored(o); mirrored != nil {
			return mirrored.Name + ".class"
		}
	}
	if constant, ok := r.As(o, "java.lang.Enum"); ok && constant.Ref("name") != 0 {
		name, _ := r.StringStart(constant.Ref("name"), stack.MaxStringBytes)
		return cmp.Or(name, class.Name)
	}
	return class.Name
}

// boxed returns the kind and the size of what a class boxes, or zeros.
func boxed(class string) (kind vm.Kind, size int) {
	switch class {
	case "java.lang.Boolean":
		return 'Z', 1
	case "java.lang.Byte":
		return 'B', 1
	case "java.lang.Character":
		return 'C', 2
	case "java.lang.Short":
		return 'S', 2
	case "java.lang.Integer":
		return 'I', 4
	case "java.lang.Float":
		return 'F', 4
	case "java.lang.Long":
		return 'J', 8
	case "java.lang.Double":
		return 'D', 8
	}
	return 0, 0
}

func primitive(values *stack.Values, kind vm.Kind, bits uint64) string {
	n := int64(bits)
	switch kind {
	case 'Z':
		return strconv.FormatBool(uint8(bits) != 0)
	case 'C':
		if c := rune(uint16(bits)); !utf16.IsSurrogate(c) {
			return strconv.QuoteRune(c)
		}
		return `'\u` + strconv.FormatUint(bits&0xffff, 16) + `'`
	case 'F':
		return values.Float(float64(math.Float32frombits(uint32(bits))), 32)
	case 'D':
		return values.Float(math.Float64frombits(bits), 64)
	case 'B':
		n = int64(int8(bits))
	case 'S':
		n = int64(int16(bits))
	case 'I':
		n = int64(int32(bits))
	}
	return strconv.FormatInt(n, 10)
}
