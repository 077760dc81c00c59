package elfcode

import (
	"cmp"
	"fmt"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/cfi"
)

// An lsda is the exception table of one function, as the Itanium C++ ABI's
// personality routines read it: call sites, then actions, then types.
type lsda struct {
	whole        binread.Reader
	address      uint64
	padBase      uint64
	typeEncoding byte
	typesEnd     uint64 // the offset that types count back from, and exception specifications on from
	siteEncoding byte
	sites        binread.Reader
	actions      uint64
}

// A callSite is code that may throw, with where that lands.
type callSite struct {
	span
	pad    uint64 // zero if it unwinds further
	action uint64 // one more than an offset among the actions; zero for a cleanup
}

const encodingIndirect = 0x80

func (f *file) openLSDA(e *frameEntry) lsda {
	t := lsda{address: e.lsda, padBase: e.start, whole: binread.New("an exception table", f.from(e.lsda))}
	r := t.whole
	if encoding := r.U8(); encoding != cfi.EncodingOmit {
		t.padBase = cfi.Pointer(&r, encoding, t.address)
	}
	if t.typeEncoding = r.U8(); t.typeEncoding != cfi.EncodingOmit {
		distance := r.ULEB()
		t.typesEnd = r.Offset() + distance
	}
	t.siteEncoding = r.U8()
	t.sites = r.Sub(r.ULEB())
	t.actions = r.Offset()
	return t
}

// appendCallSites appends the call sites of an unwind entry, in order.
func (f *file) appendCallSites(sites []callSite, e *frameEntry) ([]callSite, error) {
	if e.lsda == 0 {
		return sites, nil
	}
	t := f.openLSDA(e)
	for r := &t.sites; r.Len() > 0; {
		start := e.start + cfi.Pointer(r, t.siteEncoding&0x0f, 0)
		s := callSite{span: span{start, start + cfi.Pointer(r, t.siteEncoding&0x0f, 0)}}
		if s.pad = cfi.Pointer(r, t.siteEncoding&0x0f, 0); s.pad != 0 {
			s.pad += t.padBase
		}
		// With a section for each basic block, the table goes on into the next block's header.
		if s.action = r.ULEB(); s.end > e.end || s.end < s.start {
			if t.padBase == e.start {
				r.Failf("a call site lies outside its function")
			}
			break
		}
		sites = append(sites, s)
	}
	return sites, t.sites.Err()
}

// maxActions bounds the types that one call site is tested against.
const maxActions = 1000

// eachAction visits what a call site does: "cleanup", "catch" or "allow", the
// last two with the pointer to a type, which is zero for any type.
func (f *file) eachAction(t *lsda, action uint64, visit func(verb string, pointer uint64)) error {
	budget := maxActions
	typeAt := func(index uint64) (uint64, error) {
		size := [16]uint64{0x0: 8, 0x2: 2, 0x3: 4, 0x4: 8, 0xa: 2, 0xb: 4, 0xc: 8}[t.typeEncoding&0x0f]
		r := t.whole
		r.Seek(t.typesEnd - index*size)
		if p := f.pointerAt(t.address + r.Offset()); p != nil && p.to.form != imported {
			return p.to.address(), nil
		}
		return cfi.Pointer(&r, t.typeEncoding, t.address), r.Err()
	}
	for r, next := t.whole, t.actions+action-1; action != 0; budget-- {
		r.Seek(next)
		filter := r.SLEB()
		next = r.Offset()
		step := r.SLEB()
		if budget <= 0 {
			r.Failf("its actions do not end")
		}
		switch {
		case r.Err() != nil:
			return r.Err()
		case filter == 0:
			visit("cleanup", 0)
		case t.typeEncoding == cfi.EncodingOmit:
			visit(fmt.Sprint("filter ", filter), 0)
		case filter > 0:
			pointer, err := typeAt(uint64(filter))
			if err != nil {
				return err
			}
			visit("catch", pointer)
		default:
			visit("throw()", 0)
			list := t.whole
			list.Seek(t.typesEnd + uint64(-filter) - 1)
			for index := list.ULEB(); index != 0 && budget > 0; index, budget = list.ULEB(), budget-1 {
				pointer, err := typeAt(index)
				if err != nil {
					return err
				}
				visit("allow", pointer)
			}
		}
		if next += uint64(step); step == 0 {
			break
		}
	}
	return nil
}

// noteHandlers marks the types and personality routines that a function's tables refer to.
func (s *scanner) noteHandlers(all *findings) {
	note := func(pointer uint64, indirect bool) {
		found := site{to: s.relocatedLocation(pointer)}
		if indirect {
			found.use, found.size = useAccess, 8
		}
		if pointer != 0 && found.to.form != imported {
			s.note(all, &found, 0)
		}
	}
	for _, part := range s.parts {
		for _, e := range s.unwind.overlapping(part) {
			if e.lsda == 0 {
				continue
			}
			// Any fault here is met again, and reported, when the function is loaded.
			if fde, err := s.unwind.table.At(e.offset); err == nil {
				note(fde.CIE.Personality, fde.CIE.PersonalityIndirect)
			}
			t := s.openLSDA(&e)
			s.calls, _ = s.appendCallSites(s.calls[:0], &e)
			for _, call := range s.calls {
				_ = s.eachAction(&t, call.action, func(_ string, pointer uint64) { note(pointer, t.typeEncoding&encodingIndirect != 0) })
			}
		}
	}
}

// handlerTarget names a type or a personality routine.
func (l *loader) handlerTarget(pointer uint64, indirect bool) code.Target {
	to := l.relocatedLocation(pointer)
	if indirect && to.form != imported {
		to, _ = l.inSlot(pointer)
	}
	return l.targetOf(to)
}

// addHandlers adds a fact for each call site in a part of the function.
func (l *loader) addHandlers(part int, e *frameEntry) (err error) {
	if e.lsda == 0 {
		return nil
	}
	fn, own, t := l.function, l.parts[part], l.openLSDA(e)
	fn.AddFact(code.EH, "exception table", "") // even an empty one means something: no exception may leave
	l.calls, err = l.appendCallSites(l.calls[:0], e)
	for _, call := range l.calls {
		if call.end <= own.start || call.start >= own.end {
			continue
		}
		start, end := code.At(part, int64(call.start-own.start)), code.At(part, int64(call.end-own.start))
		if call.pad == 0 {
			fn.AddFact(code.EH, "call site", "unwinds", start, end)
			continue
		}
		fn.AddFact(code.EH, "call site", "lands at the last", start, end, l.targetOf(at(call.pad)))
		err = cmp.Or(err, l.eachAction(&t, call.action, func(verb string, pointer uint64) {
			switch {
			case pointer != 0:
				fn.AddFact(code.EH, "  "+verb, "", l.handlerTarget(pointer, t.typeEncoding&encodingIndirect != 0))
			case verb == "catch":
				fn.AddFact(code.EH, "  catch ...", "")
			default:
				fn.AddFact(code.EH, "  "+verb, "")
			}
		}))
	}
	return err
}
