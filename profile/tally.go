package profile

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/stack"
)

// A tally counts equal stacks, so that memory follows the distinct ones.
type tally struct {
	frames   []*Frame
	frameIDs map[Frame]uint32
	threads  map[Thread]bool
	stacks   map[stackKey]*entry
	order    []*entry
	key      []byte
}

type stackKey struct {
	thread Thread
	frames string // their IDs
}

// An entry is a stack and its count.
type entry struct {
	Stack
	truncated string // why, without addresses
}

func newTally() *tally {
	return &tally{frameIDs: map[Frame]uint32{}, threads: map[Thread]bool{}, stacks: map[stackKey]*entry{}}
}

// maxDepth bounds the frames kept of one stack. Runaway recursion would
// otherwise leave a huge stack for each depth that it is seen at. A deeper one keeps both ends.
const maxDepth = 4096

// entry returns the entry for a walked thread, for the caller to count in. The
// subject is nil if there are no frames. inKernel are the functions that run above them.
func (t *tally) entry(pid int, s *subject, thread *stack.Thread, inKernel ...string) *entry {
	t.key = t.key[:0]
	for _, name := range inKernel {
		t.push(Frame{Function: name, Runtime: "kernel", Plumbing: true})
	}
	i, depth, truncated := -1, thread.Depth(), thread.Truncated
	for call := range thread.Calls() {
		if i++; i >= maxDepth/2 && i < depth-maxDepth/2 {
			if i == maxDepth/2 {
				t.push(Frame{Function: "[frames left out]"})
			}
			continue
		}
		f := call.Frame
		frame := Frame{Function: f.Function, Runtime: f.Runtime, File: f.File, Line: f.Line, Inlined: f.Inlined, Plumbing: f.Plumbing || f.Kind != stack.Normal, Relay: f.Relay}
		if f.Module != nil {
			frame.Module = f.Module.Path
		}
		if f.Function == "" || f.Kind != stack.Normal {
			frame.Function = standIn(s, f)
		}
		t.push(frame)
	}
	if truncated != "" || len(t.key) == 0 {
		t.push(Frame{Function: truncatedMark})
	}

	key := stackKey{t.bounded(Thread{pid, thread.TID, thread.Name}), string(t.key)}
	e := t.stacks[key]
	if e == nil {
		e = &entry{Stack{Thread: key.thread, Frames: make([]*Frame, len(t.key)/4)}, withoutAddresses(truncated)}
		for i := range e.Frames {
			e.Frames[i] = t.frames[binary.LittleEndian.Uint32(t.key[4*i:])]
		}
		t.stacks[key], t.order = e, append(t.order, e)
	}
	return e
}

func (t *tally) push(frame Frame) {
	id, known := t.frameIDs[frame]
	if !known {
		id, t.frames = uint32(len(t.frames)), append(t.frames, new(frame))
		t.frameIDs[frame] = id
	}
	t.key = binary.LittleEndian.AppendUint32(t.key, id)
}

func (t *tally) samples() (sum int) {
	for _, e := range t.order {
		sum += e.Count
	}
	return sum
}

// standIn names a frame that has no name, such that all of a function's samples meet.
func standIn(s *subject, f *stack.Frame) string {
	switch {
	case f.Kind != stack.Normal:
		return "[" + f.Kind.String() + "]"
	case f.Module == nil && f.Runtime == "native":
		return "[unknown]"
	case f.Module == nil:
		return "[" + f.Runtime + " code]"
	}
	name := strings.Trim(path.Base(f.Module.Path), "[]")
	if start, ok := s.functionStart(f.Module, f.PC.Lookup()); ok {
		return fmt.Sprintf("%s+%#x", name, start)
	}
	return "[" + name + "]"
}

// bounded keeps a server that starts a thread for each request from making every stack distinct.
func (t *tally) bounded(thread Thread) Thread {
	const byID, byName = 1000, 2000
	if !t.threads[thread] && len(t.threads) >= byID {
		thread = Thread{Name: thread.Name}
	}
	if !t.threads[thread] && len(t.threads) >= byName {
		thread = Thread{Name: "other threads"}
	}
	t.threads[thread] = true
	return thread
}

func withoutAddresses(reason string) string {
	words := strings.Fields(reason)
	for i, word := range words {
		if start := strings.Index(word, "0x"); start >= 0 {
			words[i] = word[:start] + "0x…" + strings.TrimLeft(word[start+2:], "0123456789abcdef")
		}
	}
	return strings.Join(words, " ")
}

// fill gives a profile its stacks, and says why they are truncated if many are.
func (t *tally) fill(p *Profile) {
	reasons := map[string]int{}
	for _, e := range t.order {
		if e.Count == 0 {
			continue
		}
		p.Stacks, p.Samples = append(p.Stacks, e.Stack), p.Samples+e.Count
		if e.truncated != "" {
			p.Truncated += e.Count
			reasons[e.truncated] += e.Count
		}
	}
	slices.SortStableFunc(p.Stacks, func(a, b Stack) int { return cmp.Compare(b.Count, a.Count) })
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		if n := reasons[reason]; n*100 >= p.Samples {
			p.Warnings = append(p.Warnings, fmt.Sprintf("%d of %d samples are truncated: %s", n, p.Samples, reason))
		}
	}
}
