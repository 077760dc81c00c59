package stack

import (
	"encoding/binary"
	"iter"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/process"
)

// This file keeps each distinct frame once. A Frame takes 200 bytes, and a dump may have millions at
// a few dozen places. A thread that shares them keeps a few bytes for each: its number, SP and FP.

// A Call is a frame, with what each thread that shares it has for itself.
type Call struct {
	*Frame
	SP, FP process.Addr
	HasFP  bool
}

// Calls yields every frame of the thread, innermost first, even if it shares them; see Walker.ShareFrames.
func (t *Thread) Calls() iter.Seq[Call] {
	return func(yield func(Call) bool) {
		if t.shared != nil {
			t.shared.each(t.firstSP, yield)
			return
		}
		for i := range t.Frames {
			if f := &t.Frames[i]; !yield(Call{f, f.SP, f.FP, f.HasFP}) {
				return
			}
		}
	}
}

// Depth returns the number of Calls.
func (t *Thread) Depth() int {
	if t.shared != nil {
		return t.shared.depth
	}
	return len(t.Frames)
}

// HoldAt adds to the Holds of one of the Calls, for this thread alone.
func (t *Thread) HoldAt(index int, lock Lock) {
	s := t.shared
	if s == nil {
		t.Frames[index].Holds = append(t.Frames[index].Holds, lock)
		return
	}
	if s.held == nil {
		s = new(*s)
		t.shared = s
	}
	at, found := slices.BinarySearchFunc(s.held, index, func(h heldAt, index int) int { return h.index - index })
	if !found {
		s.held = slices.Insert(s.held, at, heldAt{index: index})
	}
	s.held[at].locks = append(s.held[at].locks, lock)
}

// EditFrames lets a Finisher change all of the thread's frames, for this thread alone. Edit must not keep them.
func (t *Thread) EditFrames(edit func([]Frame)) {
	if t.shared == nil {
		edit(t.Frames)
		return
	}
	scratch := scratchFrames.Get().(*[]Frame)
	defer scratchFrames.Put(scratch)
	frames := slices.Grow((*scratch)[:0], t.Depth())
	for call := range t.Calls() {
		f := *call.Frame
		f.SP, f.FP, f.HasFP = call.SP, call.FP, call.HasFP
		frames = append(frames, f)
	}
	*scratch = frames
	edit(frames)
	t.shared.table.share(t, frames)
}

// A frameTable has the distinct frames and stacks of one look. It is safe for concurrent use.
type frameTable struct {
	walker *Walker

	mu      sync.Mutex
	frames  []*Frame // with no Thread, SP or FP
	given   []bool   // whether each was Plumbing before the markers were asked
	byPlace map[framePlace][]uint32
	// recent saves the map for nearly every frame. It has numbers plus one.
	recent [509]uint32
	stacks map[string]*sharedStack // by their numbers

	scratch []byte
}

// newFrameTable returns nil unless frames may be shared.
func (w *Walker) newFrameTable() *frameTable {
	if !w.ShareFrames || w.Vars != nil {
		return nil
	}
	return &frameTable{walker: w, byPlace: map[framePlace][]uint32{}, stacks: map[string]*sharedStack{}}
}

type framePlace struct {
	pc       PC
	function string
	line     int
}

// A sharedStack is what the threads in the very same calls have in common.
type sharedStack struct {
	table   *frameTable
	numbers string // a varint for each frame
	depth   int
	latest  *sharedCalls
	outline []Frame // their Thread.Frames
}

// sharedCalls is what threads have in common whose frames also lie alike.
type sharedCalls struct {
	*sharedStack
	// pointers has, for each frame, a varint for the step in SP, a byte for HasFP, and if so a varint
	// for the step in FP. Both start from the thread's own firstSP. It is in pieces, since deep
	// stacks often lie alike but for their ends, as where FP is no frame pointer.
	pointers []string
	held     []heldAt // in order; only in a thread's own copy
}

// pieceFrames is how many frames a piece of sharedCalls.pointers is for.
const pieceFrames = 1024

type heldAt struct {
	index int
	locks []Lock
}

// share sets a thread's frames to shared ones that are like those given, which it does not keep.
func (ft *frameTable) share(t *Thread, frames []Frame) {
	ft.mu.Lock()
	defer ft.mu.Unlock()
	numbers := slices.Grow(ft.scratch[:0], len(frames))
	for i := range frames {
		numbers = binary.AppendUvarint(numbers, uint64(ft.number(&frames[i])))
	}
	ft.scratch = numbers
	s := ft.stacks[string(numbers)]
	if s == nil {
		s = &sharedStack{table: ft, numbers: string(numbers), depth: len(frames)}
		s.outline, ft.stacks[s.numbers] = s.makeOutline(), s
	}
	s.setLatest(frames)
	t.Frames, t.shared, t.firstSP = s.outline, s.latest, frames[0].SP
}

// setLatest encodes where frames lie, with what pieces it can of the thread before.
func (s *sharedStack) setLatest(frames []Frame) {
	pieces := make([]string, 0, 1)
	sp, fp := frames[0].SP, frames[0].SP
	for some := range slices.Chunk(frames, pieceFrames) {
		piece := s.table.scratch[:0]
		for i := range some {
			f := &some[i]
			piece, sp = binary.AppendVarint(piece, int64(f.SP-sp)), f.SP
			if f.HasFP {
				piece, fp = binary.AppendVarint(append(piece, 1), int64(f.FP-fp)), f.FP
			} else {
				piece = append(piece, 0)
			}
		}
		s.table.scratch = piece
		if s.latest != nil && s.latest.pointers[len(pieces)] == string(piece) {
			pieces = append(pieces, s.latest.pointers[len(pieces)])
		} else {
			pieces = append(pieces, string(piece))
		}
	}
	if s.latest == nil || !slices.Equal(s.latest.pointers, pieces) {
		s.latest = &sharedCalls{sharedStack: s, pointers: slices.Clone(pieces)}
	}
}

func (ft *frameTable) number(f *Frame) uint32 {
	recent := &ft.recent[(uint64(f.PC.addr)+31*uint64(f.Line)+uint64(len(f.Function)))%uint64(len(ft.recent))]
	if *recent != 0 && ft.isAlike(*recent-1, f) {
		return *recent - 1
	}
	place := framePlace{f.PC, f.Function, f.Line}
	numbers := ft.byPlace[place]
	i := slices.IndexFunc(numbers, func(n uint32) bool { return ft.isAlike(n, f) })
	if i < 0 {
		i, numbers = len(numbers), append(numbers, uint32(len(ft.frames)))
		kept := *f
		kept.Thread, kept.SP, kept.FP, kept.HasFP = nil, 0, 0, false
		kept.Plumbing = ft.walker.isPlumbing(&kept)
		ft.frames, ft.given, ft.byPlace[place] = append(ft.frames, &kept), append(ft.given, f.Plumbing), numbers
	}
	*recent = numbers[i] + 1
	return numbers[i]
}

// isAlike compares all of two frames but their Thread, SP and FP.
func (ft *frameTable) isAlike(number uint32, b *Frame) bool {
	a := ft.frames[number]
	return a.PC == b.PC && a.Line == b.Line && a.Function == b.Function && a.Kind == b.Kind &&
		a.Inlined == b.Inlined && a.Synthesized == b.Synthesized && ft.given[number] == b.Plumbing && a.Relay == b.Relay &&
		a.Runtime == b.Runtime && a.Signature == b.Signature && a.File == b.File && a.Tier == b.Tier && a.Module == b.Module &&
		a.Point == b.Point && a.Scope == b.Scope && a.FoundBy == b.FoundBy && a.Note == b.Note && slices.Equal(a.Holds, b.Holds)
}

// outlineEnds is how many frames at each end of a shared stack are in Thread.Frames, even if they repeat.
const outlineEnds = 32

// makeOutline returns both ends of the stack, and between them the first of each frame, after what that calls.
func (s *sharedStack) makeOutline() []Frame {
	var kept []*Frame
	var last *Frame
	seen, numbers, lastKept := map[*Frame]bool{}, varints(s.numbers), -1
	for i := range s.depth {
		f := s.table.frames[numbers.next()]
		isNew := f != last && !seen[f]
		if isNew && lastKept < i-1 {
			kept = append(kept, last)
		}
		if isNew || i < outlineEnds || i >= s.depth-outlineEnds {
			kept, lastKept, seen[f] = append(kept, f), i, true
		}
		last = f
	}
	outline := make([]Frame, len(kept))
	for i, f := range kept {
		outline[i] = *f
	}
	return outline
}

func (s *sharedCalls) each(sp process.Addr, yield func(Call) bool) {
	s.table.mu.Lock()
	frames := s.table.frames
	s.table.mu.Unlock()
	numbers, pointers, held := varints(s.numbers), varints(""), s.held
	fp := sp
	for i := range s.depth {
		if i%pieceFrames == 0 {
			pointers = varints(s.pointers[i/pieceFrames])
		}
		sp += pointers.step()
		call := Call{Frame: frames[numbers.next()], SP: sp, HasFP: pointers.next() != 0}
		if call.HasFP {
			fp += pointers.step()
			call.FP = fp
		}
		if len(held) > 0 && held[0].index == i {
			call.Frame = new(*call.Frame)
			call.Holds, held = slices.Concat(call.Holds, held[0].locks), held[1:]
		}
		if !yield(call) {
			return
		}
	}
}

// varints reads what package binary wrote, from a string.
type varints string

func (v *varints) next() uint64 {
	if first := (*v)[0]; first < 0x80 {
		*v = (*v)[1:]
		return uint64(first)
	}
	n, size := binary.Uvarint([]byte((*v)[:min(len(*v), binary.MaxVarintLen64)]))
	*v = (*v)[size:]
	return n
}

// step reads a signed one.
func (v *varints) step() process.Addr {
	n := v.next()
	return process.Addr(n>>1 ^ -(n & 1))
}

// SetFrames gives a copy of frames to a task that a Finisher adds. It is a shared one, if the dump's may be.
func (d *Dump) SetFrames(t *Thread, frames []Frame) {
	if d.frames != nil && len(frames) > 0 {
		d.frames.share(t, frames)
	} else {
		t.Frames = slices.Clone(frames)
	}
}

// ShareIfDeep is for a Scheduler: it makes a task's frames shared ones, if the dump's may be and that
// saves memory. Copies of the Thread have them too. It is safe for concurrent use.
func (w *Walker) ShareIfDeep(task *Thread) {
	if w.frames != nil && len(task.Frames) > 2*outlineEnds {
		w.frames.share(task, task.Frames)
	}
}
