package probe_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/probe"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/inject"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// describe writes a stack on one line, with a star on a synthesized frame.
func describe(thread *stack.Thread) string {
	var words []string
	for _, f := range thread.Frames {
		switch name, _, _ := strings.Cut(f.Function, "("); {
		case (f.Kind == stack.Trampoline) != (f.Point != nil):
			words = append(words, "<a point on the wrong kind of frame>")
		case f.Point != nil:
			words = append(words, fmt.Sprintf("<%s %s>", f.Point.At, f.Point.Function))
		case f.Synthesized:
			words = append(words, "*"+name)
		default:
			words = append(words, name)
		}
	}
	return strings.Join(words, " ")
}

// TestEveryInstructionOfATrampoline single-steps through all the sites. At each
// instruction the stack must lead through the function to its true callers, and
// leaving the trampoline must give the registers that it was entered with.
func TestEveryInstructionOfATrampoline(t *testing.T) {
	for _, countOnly := range []bool{false, true} {
		s := start(t)
		s.Ask("sites 1") // binds the C library's functions
		options := inTarget(sites...)
		options.CountOnly = countOnly
		trace := s.attach(options)
		runtime := native.New(s.process.Target, native.Options{})
		c := &stepCheck{t: t, target: s.process.Target, points: map[string]bool{}, visited: map[uint64]bool{}}
		c.walker = stack.NewWalker(c.target, probe.NewRuntime(c.target), runtime)
		c.walker.Prepare()
		for _, m := range c.target.Mappings() {
			if m.Executable && arena.Owns(m.Path) {
				c.where = m.Range
				c.description, _ = arena.Read(c.target.NewCache(), m.Range)
			}
		}
		if err := c.stepThrough(s); err != nil {
			t.Fatal(err)
		}
		s.Await("done")
		detach(t, trace).expect(t, "site_hop", 8, map[bool]uint64{false: 8}[countOnly])
		runtime.Close()

		for _, site := range sites {
			if !c.points["entry "+site] || !countOnly && !c.points["exit "+site] {
				t.Errorf("%s lacks a point among %v", site, slices.Sorted(maps.Keys(c.points)))
			}
		}
		// The rest are the routines' paths for a full table of threads, and for recursion.
		rows := len(c.description.Rows)
		if t.Logf("stepped on %d of %d instructions", len(c.visited), rows); len(c.visited) < rows-40 {
			t.Error("too few")
		}
	}
}

type stepCheck struct {
	t           *testing.T
	target      *process.Target
	walker      *stack.Walker
	description *arena.Description
	where       process.Range

	points  map[string]bool
	visited map[uint64]bool
	// entered is the state with which the current original instruction was reached.
	entered []byte
	callers string
}

func (c *stepCheck) stepThrough(s *subject) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := &ptrace.Thread{TID: s.PID}
	if err := cmp.Or(unix.PtraceSeize(thread.TID), unix.PtraceInterrupt(thread.TID)); err != nil {
		return err
	}
	defer func() { _ = unix.PtraceDetach(thread.TID) }()
	if _, err := unix.Wait4(thread.TID, nil, unix.WALL, nil); err != nil {
		return err
	}
	fmt.Fprintln(s.Stdin, "sites 8")
	var regs unix.PtraceRegs
	for began := false; !c.t.Failed(); {
		if err := unix.PtraceSingleStep(thread.TID); err != nil {
			return err
		}
		if _, err := unix.Wait4(thread.TID, nil, unix.WALL, nil); err != nil {
			return err
		}
		if err := unix.PtraceGetRegs(thread.TID, &regs); err != nil {
			return err
		}
		thread.Regs, _ = binary.Append(nil, binary.LittleEndian, regs)
		memory := c.target.NewCache()
		from := &process.Thread{TID: thread.TID, Stack: memory}
		from.Regs = new(process.Regs)
		from.PC = from.Regs.Load(arch.AMD64.PRStatus, thread.Regs)
		walked := c.walker.Walk(&process.Snapshot{Memory: memory}, from)
		if !began && walked.Frames[0].Function != "run_sites" {
			continue
		}
		if _, callers, _ := strings.Cut(describe(walked), "run_sites "); !began {
			began, c.callers = true, callers
		} else if callers == "" && walked.Frames[0].Kind != stack.Trampoline && walked.Truncated == "" {
			break
		}
		c.checkFrames(walked)
		c.checkRegisters(thread, memory)
	}
	// Once it has stepped over popf, the kernel takes the trap flag for the program's own.
	const trapFlag = 0x100
	regs.Eflags &^= trapFlag
	return unix.PtraceSetRegs(thread.TID, &regs)
}

func (c *stepCheck) checkFrames(walked *stack.Thread) {
	top, want := walked.Frames[0], ""
	if top.Point != nil {
		c.points[top.Point.At+" "+top.Point.Function] = true
		want = fmt.Sprintf("<%s %s> *%[2]s ", top.Point.At, top.Point.Function)
		if top.Point.Function == "keeps" {
			want += "state_survives "
		}
		want += "run_sites " + c.callers
	}
	got := describe(walked)
	if (want != "" || c.where.Contains(top.PC.Addr())) && got != want || !strings.HasSuffix(got, "run_sites "+c.callers) || walked.Truncated != "" || top.Thread != walked {
		c.t.Errorf("at %v the stack is %s %s", top.PC.Addr(), got, walked.Truncated)
	}
}

func (c *stepCheck) checkRegisters(thread *ptrace.Thread, memory process.Memory) {
	pc := thread.Regs.Word(inject.WordPC)
	if !c.where.Contains(process.Addr(pc)) {
		c.entered = nil
		return
	}
	c.visited[pc] = true
	way, err := c.description.Leave(pc, thread.Regs.Word(inject.WordSP), memory)
	left := slices.Clone(thread.Regs)
	left.SetWord(inject.WordFlags, way.Restore(left.Word(inject.WordFlags), func(r x86.Reg, value uint64) { left.SetWord(inject.Word(r), value) }))
	left.SetWord(inject.WordSP, way.SP)
	left.SetWord(inject.WordPC, way.PC)
	if c.entered == nil || ptrace.Regs(c.entered).Word(inject.WordPC) != way.PC {
		c.entered = left
	}
	if err != nil || !slices.Equal(left, c.entered) {
		c.t.Errorf("leaving from %#x gives\n%x, want\n%x; %v", pc, left, c.entered, err)
	}
}

// TestFramesFromOutside looks at a thread inside a trampoline as another sonde does.
func TestFramesFromOutside(t *testing.T) {
	for name, source := range map[string]func(*subject) string{
		"live":   func(s *subject) string { return s.Arg() },
		"gcore":  func(s *subject) string { return s.Gcore() },
		"kernel": func(s *subject) string { return s.Crash(syscall.SIGABRT) },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			trace := s.attach(inTarget("step"))
			defer func() {
				s.Kill()
				detach(t, trace)
			}()
			s.parkInRoutine()
			dumps, err := sonde.Stacks(t.Context(), source(s), sonde.Options{}, sonde.StackOptions{})
			if err != nil {
				t.Fatal(err)
			}
			var all string
			for _, thread := range dumps[0].Threads {
				all += describe(thread) + thread.Truncated + "\n"
			}
			if !strings.Contains(all, " <entry step> *step run_sites ") || len(dumps[0].Warnings) > 0 {
				t.Errorf("the stacks are\n%s%v", all, dumps[0].Warnings)
			}
		})
	}
}
