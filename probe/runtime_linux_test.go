//go:build amd64 || arm64

package probe_test

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/probe"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/arena/arenatest"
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
		options := inTarget(sites...)
		options.CountOnly = countOnly
		trace := s.attach(options)
		s.Ask("sites 1") // binds the C library's functions
		runtime := native.New(s.process.Target, native.Options{})
		c := &stepCheck{t: t, target: s.process.Target, points: map[string]bool{}}
		c.walker = stack.NewWalker(c.target, probe.NewRuntime(c.target), runtime)
		c.walker.Prepare()
		for _, m := range c.target.Mappings() {
			if m.Executable && arena.Owns(m.Path) {
				description, _ := arena.Read(c.target.Arch, c.target.NewCache(), m.Range)
				c.ways = &arenatest.Ways{Description: description, Range: m.Range}
			}
		}
		if err := c.stepThrough(s); err != nil {
			t.Fatal(err)
		}
		s.Await("done")
		detach(t, trace).expect(t, "site_tail", 9, map[bool]uint64{false: 9}[countOnly])
		runtime.Close()

		for _, site := range sites {
			if !c.points["entry "+site] || !countOnly && !c.points["exit "+site] {
				t.Errorf("%s lacks a point among %v", site, slices.Sorted(maps.Keys(c.points)))
			}
		}
		c.ways.Report(t)
	}
}

type stepCheck struct {
	t      *testing.T
	target *process.Target
	walker *stack.Walker

	points  map[string]bool
	ways    *arenatest.Ways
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
	fmt.Fprintln(s.Stdin, "stepped 8")
	thread.Regs = make(ptrace.Regs, 8*c.target.Arch.PRStatus.Words)
	regset := func(request uintptr) error {
		const prstatus = 1
		vector := unix.Iovec{Base: &thread.Regs[0], Len: uint64(len(thread.Regs))}
		if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, request, uintptr(thread.TID), prstatus, uintptr(unsafe.Pointer(&vector)), 0, 0); errno != 0 {
			return errno
		}
		return nil
	}
	for began := false; !c.t.Failed(); {
		if err := unix.PtraceSingleStep(thread.TID); err != nil {
			return err
		}
		if _, err := unix.Wait4(thread.TID, nil, unix.WALL, nil); err != nil {
			return err
		}
		if err := regset(unix.PTRACE_GETREGSET); err != nil {
			return err
		}
		memory := c.target.NewCache()
		from := &process.Thread{TID: thread.TID, Stack: memory}
		from.Regs = new(process.Regs)
		from.PC = from.Regs.Load(c.target.Arch.PRStatus, thread.Regs)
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
		c.ways.Check(c.t, thread.Regs, memory)
	}
	if c.target.Arch == arch.AMD64 {
		// Once it has stepped over popf, the kernel takes the trap flag for the program's own.
		const flags, trapFlag = 18, 0x100
		thread.Regs.SetWord(flags, thread.Regs.Word(flags)&^trapFlag)
	}
	return regset(unix.PTRACE_SETREGSET)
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
	if (want != "" || c.ways.Contains(top.PC.Addr())) && got != want || !strings.HasSuffix(got, "run_sites "+c.callers) || walked.Truncated != "" || top.Thread != walked {
		c.t.Errorf("at %v the stack is %s %s", top.PC.Addr(), got, walked.Truncated)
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
