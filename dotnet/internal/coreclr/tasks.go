package coreclr

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/gcheap"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/internal/pdb"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Search implements [stack.Searcher]. It adds the async methods that wait, and the length of the thread pool's queue.
func (r *Runtime) Search(live *process.Live, dump *stack.Dump) {
	if r.vm == nil {
		return
	}
	request := &heap.Request{Context: context.Background(), Live: live}
	mayHaveCalls := gcheap.MayHaveCalls(r.vm.View(r.target.NewCache()))
	var calls []gcheap.Call
	var doubts []string
	read := func(v *vm.View) (err error) {
		one := v.Fork()
		if pool := one.Pool(); one.Err == nil {
			dump.QueuedWork = &pool.Queued
		}
		if mayHaveCalls {
			calls, doubts, err = gcheap.Calls(v, request)
		}
		return err
	}
	pause, err := whileStill(r.vm, request, read)
	if err != nil && mayHaveCalls {
		r.target.Warnf("waiting async methods are not shown: %v", err)
	}
	for _, doubt := range doubts {
		r.target.Warnf("some waiting async methods may be missing: %s", doubt)
	}
	dump.Pause, dump.Threads = max(dump.Pause, pause), append(dump.Threads, chain(calls)...)
}

// chain makes a task of each run of calls in which one alone awaits the next.
func chain(calls []gcheap.Call) (tasks []*stack.Thread) {
	byBox, awaiters := make(map[process.Addr]*gcheap.Call, len(calls)), map[process.Addr][]*gcheap.Call{}
	for i := range calls {
		c := &calls[i]
		byBox[c.Box] = c
		if c.Awaited != 0 {
			awaiters[c.Awaited] = append(awaiters[c.Awaited], c)
		}
	}
	taskOf, frames := make(map[*gcheap.Call]*stack.Thread, len(calls)), awaitFrames{}
	var innermost, outermost []*gcheap.Call
	start := func(c *gcheap.Call) {
		t := new(stack.Thread)
		tasks, innermost = append(tasks, t), append(innermost, c)
		for {
			taskOf[c], t.Frames = t, append(t.Frames, frames.of(c))
			if next := awaiters[c.Box]; len(next) != 1 || taskOf[next[0]] != nil {
				break
			}
			c = awaiters[c.Box][0]
		}
		outermost = append(outermost, c)
		t.ID, t.Name = stack.ID("a"+strconv.FormatUint(uint64(c.Box), 16)), frames.of(c).Function
		t.Task = &stack.Task{Kind: "async", ID: uint64(c.Box)}
	}
	for i := range calls {
		if c := &calls[i]; byBox[c.Awaited] == nil || len(awaiters[c.Awaited]) > 1 {
			start(c)
		}
	}
	for i := range calls { // what is left awaits itself in the end
		if taskOf[&calls[i]] == nil {
			start(&calls[i])
		}
	}
	for i, t := range tasks {
		describeAwait(t, innermost[i], taskOf[byBox[innermost[i].Awaited]])
		ends := []process.Addr{outermost[i].Box}
		if group := outermost[i].Continuation; byBox[group] == nil { // as Task.WhenAll puts in between
			ends = append(ends, group)
		}
		for _, awaited := range ends {
			for _, c := range awaiters[awaited][:min(len(awaiters[awaited]), mostAwaiters)] {
				t.Task.AwaitedBy = append(t.Task.AwaitedBy, taskOf[c].ID)
			}
		}
	}
	return tasks
}

// mostAwaiters keeps many tasks that await one group of many from taking the product of the two.
const mostAwaiters = 100

// describeAwait says what a task's innermost call waits for. That is other, unless it is nil.
func describeAwait(t *stack.Thread, c *gcheap.Call, other *stack.Thread) {
	t.ManagedState = "suspended"
	switch {
	case c.Await < 0:
		t.ManagedState = "running on a thread"
	case c.Ready:
		t.ManagedState = "ready"
	case other != nil:
		t.WaitingOn = &stack.Lock{Class: "task", Thing: "the task"}
		t.WaitingOn.HeldBy(other)
	case c.Awaited != 0:
		t.WaitingOn = &stack.Lock{Addr: c.Awaited, Class: c.AwaitedType.Name}
		switch name := strings.TrimPrefix(c.AwaitedType.Definition, "System.Threading."); {
		case strings.HasPrefix(name, "Tasks.Task+DelayPromise"):
			t.WaitingOn = &stack.Lock{Class: "delay", Thing: "a delay"}
		case strings.HasPrefix(name, "Tasks.Task+WhenAllPromise"):
			t.WaitingOn = &stack.Lock{Class: "group of tasks", Thing: "a group of tasks"}
		case name == "SemaphoreSlim+TaskNode":
			t.WaitingOn = &stack.Lock{Class: "System.Threading.SemaphoreSlim", Thing: "a SemaphoreSlim"}
		}
	}
}

type awaitPlace struct {
	machine process.Addr
	await   int32
}

type awaitFrames map[awaitPlace]stack.Frame

func (known awaitFrames) of(c *gcheap.Call) stack.Frame {
	place := awaitPlace{c.Machine.Addr, c.Await}
	f, ok := known[place]
	if ok {
		return f
	}
	// The state machine of Shop.Buy is Shop+<Buy>d__3.
	f = stack.Frame{Runtime: runtimeName, Function: c.Machine.Definition}
	if open, end := strings.LastIndex(f.Function, "+<"), strings.LastIndex(f.Function, ">d"); open >= 0 && end > open {
		f.Function = fmt.Sprintf("%s.%s", f.Function[:open], f.Function[open+2:end])
	}
	if point, ok := awaitLine(c.Machine, c.Await); ok {
		f.File, f.Line = strings.Clone(point.File), point.Line
	}
	known[place] = f
	return f
}

// awaitLine finds the one place where a state machine's MoveNext stores an await's number.
func awaitLine(machine *vm.Type, await int32) (_ metadata.SequencePoint, ok bool) {
	r, symbols := machine.Module.Metadata, machine.Module.Symbols()
	if symbols == nil || machine.Module.Image == nil || await < 0 {
		return
	}
	var method, state metadata.Token
	for row := range r.List(metadata.TypeDefMethods, machine.Token.Row()) {
		if r.Name(metadata.MethodDef.Token(row)) == "MoveNext" {
			method = metadata.MethodDef.Token(row)
		}
	}
	for row := range r.List(metadata.TypeDefFields, machine.Token.Row()) {
		if r.Name(metadata.Field.Token(row)) == "<>1__state" {
			state = metadata.Field.Token(row)
		}
	}
	if method.IsNil() {
		return
	}
	rva := r.BodyAddress(method)
	data, _ := machine.Module.Image.From(rva) // no data is no body
	body, err := metadata.ParseBody(data, rva)
	if err != nil {
		return
	}
	const ldarg0, ldc0, ldcShort, ldc, dup, stloc0, stfld = 0x02, 0x16, 0x1f, 0x20, 0x25, 0x0a, 0x7d
	store := binary.LittleEndian.AppendUint32([]byte{ldarg0, ldc}, uint32(await))
	if await <= 8 {
		store = []byte{ldarg0, ldc0 + byte(await)}
	} else if await < 128 {
		store = []byte{ldarg0, ldcShort, byte(await)}
	}
	store = append(store, dup, stloc0, stfld)
	if len(machine.Arguments) == 0 { // generic code names the field by a reference
		store = binary.LittleEndian.AppendUint32(store, uint32(state))
	}
	points, _ := symbols.SequencePoints(method)
	if bytes.Count(body.Code, store) != 1 {
		return
	}
	return pdb.Line(points, uint32(bytes.Index(body.Code, store)))
}
