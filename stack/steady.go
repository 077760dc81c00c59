package stack

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/process"
)

// This file is the short way through deep.go's check, for a very deep stack whose outer part stands
// still. Several looks agree if their samples all hold one frame, and the bytes above it were the same
// in all. So only the samples are walked each time, and the rest once, through those bytes alone.

// steadyBytes is the least stack beyond a sample for which that is worth a try.
const steadyBytes = 512 << 10

// trySteady reports whether it completed a sampled thread's attempt.
func (l *looking) trySteady(a *attempt) bool {
	ranges := a.history.ranges
	// A Host's calls and the values of variables are not all in the stack.
	if a.thread.Sample == nil || len(ranges) != 1 || ranges[0].Size() < steadyBytes || l.ReadsAtSample() || l.Vars != nil {
		return false
	}
	a.inDoubt = true // so that it is walked again, if all else fails: a runtime remembers only its latest walk
	plan := l.plan
	plan.TIDs, plan.Want, plan.Stop, l.again = []int{a.from.TID}, nil, process.SampleOnly, map[int]*attempt{a.from.TID: a}
	memory := &steadyMemory{shared: ranges[0]}
	var snapshot *process.Snapshot
	var from process.Thread
	scratch := scratchFrames.Get().(*[]Frame)
	defer scratchFrames.Put(scratch)
	var common []position // the frames that every sample so far has, outermost last
	for look := range agreeingLooks {
		var err error
		if snapshot, err = l.target.Capture(plan); err != nil || len(snapshot.Threads) == 0 || snapshot.Threads[0].Sample == nil {
			return false
		}
		from = *snapshot.Threads[0]
		memory.looks = append(memory.looks, from.Stack)
		start := from.Sample.Stack.Start
		from.Stack = process.Copy(start, from.Held(start))
		frames := l.walkIn(scratch, snapshot, &from).Frames
		for i := 0; look == 0 && i < len(frames); i++ {
			common = append(common, positionOf(&frames[i]))
		}
		common = alsoIn(frames, common)
		if len(common) == 0 {
			return false
		}
	}
	memory.shared.Start, from.Stack = common[len(common)-1].sp, memory
	t := l.Walk(snapshot, &from)
	t.Stack = snapshot.Threads[0].Stack
	outside := a.history.firstOutside(t)
	if t.Truncated != "" || outside <= 0 || t.Task != nil { // a virtual thread has frames in the heap
		return false
	}
	markLater(t.Frames[outside:])
	a.snapshot, a.from, a.thread, a.inDoubt = snapshot, snapshot.Threads[0], t, false
	l.settle(a)
	return true
}

// A position is where a frame is, in the code and on the stack.
type position struct {
	pc     PC
	sp, fp process.Addr
}

func positionOf(f *Frame) position { return position{f.PC, f.SP, f.FP} }

// alsoIn keeps the positions at which a walk has a frame that is making a call.
func alsoIn(frames []Frame, positions []position) []position {
	return slices.DeleteFunc(positions, func(p position) bool {
		for len(frames) > 0 && frames[0].SP < p.sp {
			frames = frames[1:]
		}
		return len(frames) == 0 || positionOf(&frames[0]) != p || p.pc.IsExact()
	})
}

// steadyMemory is the latest of several looks at a thread. Of one range, it has only the bytes that all have alike.
type steadyMemory struct {
	looks  []process.Memory
	shared process.Range
	// same is the latest answer, which was for the address at.
	same []byte
	at   process.Addr
}

func (m *steadyMemory) View(addr process.Addr) ([]byte, error) {
	if offset := addr - m.at; offset < process.Addr(len(m.same)) {
		return m.same[offset:], nil
	}
	same, err := m.looks[len(m.looks)-1].View(addr)
	if err != nil || addr >= m.shared.End {
		return same, err
	}
	if addr < m.shared.Start {
		return same[:min(process.Addr(len(same)), m.shared.Start-addr)], nil
	}
	for _, look := range m.looks[:len(m.looks)-1] {
		view, _ := look.View(addr)
		same = binread.CommonPrefix(same, view)
	}
	if len(same) == 0 {
		return nil, &process.UnreadableError{Addr: addr, Reason: "it changed between samples"}
	}
	m.same, m.at = same, addr
	return same, nil
}
