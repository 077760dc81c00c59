//go:build linux && amd64

package native_test

import (
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// TestEveryInstruction single-steps a tour through prologues, PLT entries, lazy
// binding, the vDSO and a signal handler. The oracle is a shadow stack: a step
// that lowers SP by 8 and leaves there the address just after itself was a call.
func TestEveryInstruction(t *testing.T) {
	for _, build := range []string{"gcc -Wl,-z,lazy -fno-omit-frame-pointer", "clang-19 -fuse-ld=lld -Wl,-z,lazy", "musl-gcc", "musl-gcc -static -s"} {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			words := strings.Fields(build)
			p := testbed.Start(t, testbed.NativeCases(t, words[0], words[1:]...), "tour")
			testbed.Eventually(t, "it stops itself", func() bool { return p.States() == "T" })
			live, err := process.OpenLive(p.PID)
			check(t, err)
			defer live.Close()
			rt := native.New(live.Target, native.Options{})
			defer rt.Close()
			walker := stack.NewWalker(live.Target, rt)
			walker.Prepare()

			runtime.LockOSThread()
			check(t, unix.PtraceSeize(p.PID))
			p.Signal(unix.SIGCONT)
			type call struct{ slot, returnAddress process.Addr }
			var shadow []call
			var lastPC, lastSP process.Addr
			steps, wrong := 0, 0
			for ; ; steps++ {
				var status unix.WaitStatus
				var regs unix.PtraceRegs
				if _, err := unix.Wait4(p.PID, &status, unix.WALL, nil); err != nil || !status.Stopped() {
					break
				}
				check(t, unix.PtraceGetRegs(p.PID, &regs))
				from := &process.Thread{TID: p.PID, Stack: live.NewCache()}
				from.Regs = new(process.Regs)
				from.PC = from.Regs.Load(arch.AMD64.PRStatus, unsafe.Slice((*byte)(unsafe.Pointer(&regs)), unsafe.Sizeof(regs)))
				sp := process.Addr(regs.Rsp)
				for len(shadow) > 0 && shadow[len(shadow)-1].slot < sp {
					shadow = shadow[:len(shadow)-1]
				}
				if top := (&process.Reader{Memory: from.Stack}).Pointer(sp); sp == lastSP-8 && top-lastPC < 16 && top != from.PC {
					shadow = append(shadow, call{sp, top})
				}
				lastPC, lastSP = from.PC, sp

				if steps%2 == 1 { // as in a perf sample
					from.Stack = above{from.Stack, sp}
				}
				thread := walker.Walk(nil, from)
				next := len(shadow) - 1
				for _, f := range thread.Frames {
					if next >= 0 && f.PC == stack.Return(shadow[next].returnAddress) && f.SP == shadow[next].slot+8 {
						next--
					}
				}
				if next >= 0 || thread.Truncated != "" {
					if wrong++; wrong < 5 {
						t.Errorf("at %s+%v: %s [%s]; want the returns %v", thread.Frames[0].Module.Path, from.PC-thread.Frames[0].Module.Bias, chain(thread), thread.Truncated, shadow)
					}
				}
				deliver := uintptr(0)
				if status.StopSignal() == unix.SIGUSR1 {
					deliver = uintptr(unix.SIGUSR1)
				}
				if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SINGLESTEP, uintptr(p.PID), 0, deliver, 0, 0); errno != 0 {
					t.Fatal(errno)
				}
			}
			if steps < 2000 || wrong > 0 {
				t.Errorf("%d of %d steps had a wrong stack", wrong, steps)
			}
		})
	}
}

// above hides the part of a stack below an address.
type above struct {
	process.Memory
	sp process.Addr
}

func (a above) View(addr process.Addr) ([]byte, error) {
	if addr < a.sp {
		return nil, &process.UnreadableError{Addr: addr, Reason: "it is below SP"}
	}
	return a.Memory.View(addr)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
