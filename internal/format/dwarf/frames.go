package dwarf

import (
	"cmp"

	"github.com/sonde-tools/sonde/internal/interval"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// A Frame is a function, and the place in its source that an address is at.
type Frame struct {
	Names
	File string
	Line int // 0 if unknown
}

// Frames returns the functions that pc is in, innermost first; all but the last
// were inlined. It returns none if no unit covers pc. The last has no name if
// the unit has only lines for pc, as for assembly. With an error, it returns
// the frames with as much of each as could be read.
func (d *Data) Frames(pc uint64) ([]Frame, error) {
	u, err := d.unitFor(pc)
	if u == nil {
		return nil, err
	}
	calls, err := u.callsAt(pc)
	frames := make([]Frame, max(1, len(calls)))
	for i, call := range calls {
		var nameErr error
		frames[i].Names, nameErr = call.names()
		err = cmp.Or(err, nameErr)
	}
	lines, linesErr := u.lines()
	if linesErr != nil {
		return frames, cmp.Or(err, linesErr)
	}
	place := func(frame *Frame, file, line uint64) {
		var pathErr error
		frame.File, pathErr = lines.path(file)
		frame.Line, err = int(uint32(line)), cmp.Or(err, pathErr)
	}
	if row, ok := lines.find(pc); ok {
		place(&frames[0], uint64(row.file), uint64(row.line))
	}
	for i := 1; i < len(calls); i++ {
		if file := calls[i-1].get(atCallFile); file.present() {
			place(&frames[i], file.number, calls[i-1].get(atCallLine).number)
		}
	}
	return frames, err
}

// callsAt returns the inlined calls that cover pc, innermost first, and then
// the function that holds them.
func (u *Unit) callsAt(pc uint64) ([]entry, error) {
	u, err := u.full()
	if err != nil {
		return nil, err
	}
	functions, err := u.functions()
	function, ok := functions.Find(pc)
	if !ok {
		return nil, err
	}
	function.once.Do(function.indexCalls)
	var calls []entry
	for call, _ := function.calls.Find(pc); call != nil; call = call.caller {
		calls = append(calls, call.entry)
	}
	return append(calls, function.entry), cmp.Or(err, function.err)
}

// A subprogram is a function that has code of its own.
type subprogram struct {
	entry
	once  mapfile.Once
	calls interval.Index[*inlinedCall]
	err   error

	jumpsOnce mapfile.Once
	jumps     []*callSite // its tail calls
	allJumps  bool
}

type inlinedCall struct {
	entry
	depth  int
	caller *inlinedCall // nil for a call in the subprogram itself
}

// eachSubprogram calls visit for each function of the unit that has code. They
// can be anywhere: gcc puts a lambda inside the function that defines it.
func (u *Unit) eachSubprogram(visit func(entry, []Range)) error {
	budget := u.rangeLimit()
	c := u.walk(u.root.offset)
	for c.next() {
		if c.tag != tagSubprogram || !c.hasCode {
			continue
		}
		ranges, err := c.ranges()
		if budget -= len(ranges); budget < 0 {
			err = errTooManyRanges
		}
		if err != nil {
			return u.wrap(err)
		}
		if len(ranges) > 0 {
			visit(c.entry, ranges)
		}
	}
	return c.err()
}

func (u *Unit) indexFunctions() (*interval.Index[*subprogram], error) {
	index := &interval.Index[*subprogram]{}
	defer index.Seal()
	// An assembler writes an entry for every alias; the symbol table knows which
	// of them is the public name.
	if language := u.root.get(atLanguage).number; language == langAssembly || language == langMIPSAssembly {
		return index, nil
	}
	return index, u.eachSubprogram(func(e entry, ranges []Range) {
		function := &subprogram{entry: e}
		for _, r := range ranges {
			index.Add(r.Low, r.High, function)
		}
	})
}

func (s *subprogram) indexCalls() {
	defer s.calls.Seal()
	var caller *inlinedCall
	c := s.unit.walk(s.offset)
	c.next()
	for more := c.next(); more; {
		for caller != nil && caller.depth >= c.depth {
			caller = caller.caller
		}
		if c.tag == tagSubprogram {
			more = c.nextOutside()
			continue
		}
		if c.tag == tagInlined {
			caller = &inlinedCall{c.entry, c.depth, caller}
			ranges, err := c.ranges()
			if s.calls.Len() > s.unit.rangeLimit() {
				err = errTooManyRanges
			}
			if err != nil {
				s.err = s.unit.wrap(err)
				return
			}
			for _, r := range ranges {
				s.calls.Add(r.Low, r.High, caller)
			}
		}
		more = c.next()
	}
	s.err = c.err()
}
