//go:build linux

package hotspot_test

import (
	"iter"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// checkEachStep walks a thread of Spin.java at each instruction of some rounds, as a profiler's sample.
func checkEachStep(t *testing.T, target *process.Target, tid int) {
	type place struct{ pc, sp process.Addr }
	walker, snapshot := newWalker(target), &process.Snapshot{Memory: target.NewCache()}
	walker.Prepare()
	const enoughRepeats = 3000
	seen, walked, cut, repeats := map[place]bool{}, 0, 0, 0
	for thread := range singleSteps(t, target, tid, testbed.Rounds(30_000, 100_000)) {
		sp, _ := thread.Regs.Get(target.Arch.SP)
		at := place{thread.PC, process.Addr(sp)}
		if repeats++; repeats > enoughRepeats {
			break
		} else if seen[at] {
			continue
		}
		seen[at], repeats = true, 0
		// The VM's own functions differ from each other only to the native walker.
		if target.ModuleAt(at.pc) != nil && len(seen)%8 != 0 {
			continue
		}
		top := make([]byte, min(32<<10, target.MappingAt(at.sp).End-at.sp))
		check(t, target.Read(top, at.sp))
		walked, thread.Stack = walked+1, process.Copy(at.sp, top)
		if got := walker.Walk(snapshot, thread); !checkSpin(t, got) {
			// While an exception is dispatched, a return address is replaced by its handler's.
			inDispatch := slices.ContainsFunc(got.Frames, func(f stack.Frame) bool {
				return f.Tier == "stub" && strings.Contains(strings.ToLower(f.Function), "exception")
			})
			expect(t, inDispatch, "cut short: %s", show(got))
			cut++
		}
	}
	t.Logf("stepped through %d places, of which %d are cut short", walked, cut)
	expect(t, walked > 200 && cut <= walked/20, "%d of %d places are cut short", cut, walked)
}

// singleSteps yields a thread's registers after each of so many instructions.
func singleSteps(t *testing.T, target *process.Target, tid, count int) iter.Seq[*process.Thread] {
	ptrace := func(request int, addr, data uintptr) {
		if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), addr, data, 0, 0); errno != 0 {
			t.Fatalf("ptrace request %#x: %v", request, errno)
		}
	}
	return func(yield func(*process.Thread) bool) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		ptrace(unix.PTRACE_SEIZE, 0, 0)
		ptrace(unix.PTRACE_INTERRUPT, 0, 0)
		words := make([]byte, 8*target.Arch.PRStatus.Words)
		vector := unix.Iovec{Base: &words[0], Len: uint64(len(words))}
		var signal uintptr
		defer func() { ptrace(unix.PTRACE_DETACH, 0, signal) }()
		for ; ; count-- {
			var status unix.WaitStatus
			if _, err := unix.Wait4(tid, &status, unix.WALL, nil); err != nil || !status.Stopped() {
				t.Fatalf("the thread has the status %#x: %v", status, err)
			}
			if signal = uintptr(status.StopSignal()); status.StopSignal() == unix.SIGTRAP {
				signal = 0
			}
			if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GETREGSET, uintptr(tid), unix.NT_PRSTATUS, uintptr(unsafe.Pointer(&vector)), 0, 0); errno != 0 {
				t.Fatal(errno)
			}
			thread := &process.Thread{TID: tid, Copied: time.Now(), Regs: new(process.Regs)}
			thread.PC = thread.Regs.Load(target.Arch.PRStatus, words)
			if count == 0 || !yield(thread) {
				return
			}
			ptrace(unix.PTRACE_SINGLESTEP, 0, signal)
		}
	}
}
