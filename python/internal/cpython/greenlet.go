package cpython

import (
	"github.com/sonde-tools/sonde/process"
)

// A Greenlet is one that has started and is switched out.
type Greenlet struct {
	Addr   Object
	Frames []Frame
}

// Greenlets appends an interpreter's greenlets. Nothing lists them but the garbage collector, among all its other objects.
func (r *Reader) Greenlets(found []Object, interpreter process.Addr) []Object {
	const gcHead, roomForLists = 16, 256
	state := interpreter + r.Interpreter.GC
	if r.Runtime.GC != 0 {
		state = r.state + r.Runtime.GC
	}
	isGreenlet := map[Object]bool{} // by type
	// The generations differ even between patch releases, but the head of a list is plain to see.
	for head := state; head < state+roomForLists; head += 8 {
		probe := process.Reader{Memory: r.Memory}
		if first := probe.Pointer(head); first%8 != 0 || probe.Pointer(first+8)&^7 != head || probe.Err != nil {
			continue
		}
		r.ring(head, func(node process.Addr) {
			o := node + gcHead
			class := r.Pointer(o + r.Object.Type)
			is, known := isGreenlet[class]
			if !known {
				is = r.view.With(r.Memory).IsA(o, "greenlet.greenlet")
				isGreenlet[class] = is
			}
			if is {
				found = append(found, o)
			}
		})
	}
	return found
}

// savedStack is greenlet's StackState: the part of the native stack that it has moved to the heap.
type savedStack struct {
	process.Memory
	process.Range
	copy process.Addr
}

func (s *savedStack) View(addr process.Addr) ([]byte, error) {
	if !s.Contains(addr) {
		return s.Memory.View(addr)
	}
	view, err := s.Memory.View(addr - s.Start + s.copy)
	return view[:min(len(view), int(s.End-addr))], err
}

// GreenletAt reads a greenlet of that library's version 2 or 3, and reports whether it is switched out.
//
// Its C++ object differs between releases. But the first frame object in it is the one that
// it stopped in, and before that are its context and the five words of its StackState.
func (r *Reader) GreenletAt(o Object) (Greenlet, bool) {
	const word, firstSearched, lastSearched = 8, 6, 24
	object := r.Pointer(o + r.Object.Size + 2*word) // after the weak references and the dict
	for at := object + firstSearched*word; at <= object+lastSearched*word; at += word {
		in := r.view.With(r.Memory)
		start, stop, copied, saved := in.Pointer(at-6*word), in.Pointer(at-5*word), in.Pointer(at-4*word), in.Pointer(at-3*word)
		if start == 0 || start >= stop || saved > stop-start || (saved == 0) != (copied == 0) {
			continue
		}
		top := in.Pointer(at)
		if in.TypeOf(top).Name != "frame" {
			continue
		}
		if !r.hasFrameObjects() {
			top = in.Pointer(top + r.Frame.OfObject)
		}
		in.Memory = &savedStack{r.Memory, process.Range{Start: start, End: start + saved}, copied}
		frames := in.chain(nil, top, 0)
		r.Err = in.Err
		return Greenlet{o, frames}, true
	}
	return Greenlet{}, false
}
