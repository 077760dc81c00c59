package process_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

func frames(d *stack.Dump) (all []string) {
	for _, thread := range d.Threads {
		for i, f := range thread.Frames {
			pc := f.PC.Addr()
			if i == 0 && d.Target.Arch.Name == "arm64" {
				pc = 0 // its kernel winds a system call back before it writes a core
			}
			all = append(all, fmt.Sprint(thread.TID, pc, f.SP, f.Function, f.Line))
		}
	}
	return all
}

// withManySegments moves a core's program headers to its end, after enough
// others that their number must go in section 0, as the kernel does it.
func withManySegments(core []byte) []byte {
	const extra, size = 70000, 56
	le := binary.LittleEndian
	start, count := le.Uint64(core[32:]), uint64(le.Uint16(core[56:]))
	out := slices.Clone(core)
	le.PutUint64(out[32:], uint64(len(out)))
	for i := range uint64(extra) {
		header := make([]byte, size)
		le.PutUint32(header, 1)
		le.PutUint64(header[16:], 0x1000_0000+i<<13)
		le.PutUint64(header[40:], 0x1000)
		out = append(out, header...)
	}
	out = append(out, core[start:start+count*size]...)
	le.PutUint64(out[40:], uint64(len(out)))
	le.PutUint16(out[56:], 0xffff)
	le.PutUint16(out[58:], 64)
	le.PutUint16(out[60:], 1)
	section := make([]byte, 64)
	le.PutUint32(section[44:], uint32(extra+count))
	return append(out, section...)
}

// withoutFileNote gives NT_FILE a type that means nothing.
func withoutFileNote(core []byte) string {
	return strings.Replace(string(core), "ELIFCORE", "????CORE", 1)
}

func TestCores(t *testing.T) {
	longArgument := strings.Repeat("long ", 40)
	p := testbed.Start(t, testbed.NativeCases(t, "gcc"), "threads", "normal", longArgument).Settle()
	live := dump(t, p.Arg())
	same := func(t *testing.T, core string) {
		t.Helper()
		d := dump(t, core)
		if !slices.Equal(frames(d), frames(live)) || len(d.Warnings) > 0 || len(d.Deadlocks) != 1 || !slices.Equal(d.Target.Command, live.Target.Command) {
			t.Errorf("the core of %q has\n%q, with %v and %q; live it had\n%q", d.Target.Command, frames(d), d.Deadlocks, d.Warnings, frames(live))
		}
	}
	t.Run("gcore", func(t *testing.T) {
		testbed.Need(t, "gdb")
		core := p.Gcore()
		if same(t, core); dump(t, core).Threads[0].Signal != nil {
			t.Error("a process that did not crash has a signal")
		}
	})
	core := p.Settle().Crash(syscall.SIGQUIT)
	whole := testbed.Read(t, core)
	t.Run("kernel", func(t *testing.T) { same(t, core) })
	for _, tool := range []string{"zstd", "xz", "gzip"} {
		t.Run(tool, func(t *testing.T) {
			packed := testbed.Run(t, tool, "-1", "-c", core)
			same(t, testbed.Write(t, t.TempDir(), "packed", packed))
			_, err := sonde.Stacks(t.Context(), testbed.Write(t, t.TempDir(), "cut", packed[:20]), sonde.Options{}, sonde.StackOptions{})
			if err == nil {
				t.Error("twenty bytes of it opened")
			}
		})
	}
	t.Run("more than 65,535 segments", func(t *testing.T) {
		same(t, testbed.Write(t, t.TempDir(), "core", string(withManySegments(whole))))
	})
	t.Run("with no list of files, as when there are too many", func(t *testing.T) {
		same(t, testbed.Write(t, t.TempDir(), "core", withoutFileNote(whole)))

		exe := testbed.NativeCases(t, "gcc")
		cmd := exec.Command("./cases", "crash")
		cmd.Dir = filepath.Dir(exe)
		relative := testbed.Launch(t, cmd).Crash(nil)
		wantWhole(t, dump(t, testbed.Write(t, cmd.Dir, "bare", withoutFileNote(testbed.Read(t, relative)))), "crash_main")
	})
	t.Run("truncated", func(t *testing.T) {
		f, err := elf.ParseSegments(core, whole)
		check(t, err)
		// The main thread's stack is last in the file.
		sp := uint64(live.Threads[0].Frames[0].SP)
		stack := f.Segments[slices.IndexFunc(f.Segments, func(s elf.Segment) bool { return sp-s.Addr < s.Size })]
		d := dump(t, testbed.Write(t, t.TempDir(), "core", string(whole[:stack.Offset])))
		wantWarning(t, d, "is truncated", fmt.Sprint(stack.Offset), fmt.Sprint(len(whole)))
		wantWhole(t, d, "qsort_main")
		if main := d.Threads[0]; !strings.Contains(main.Truncated, "the core is truncated") || len(main.Frames) == 0 {
			t.Errorf("the main thread has %d frames, and ends with %q", len(main.Frames), main.Truncated)
		}
		for _, size := range []uint64{0, 3, 40, 100, f.Segments[0].Offset + 10} {
			_, err := sonde.Open(testbed.Write(t, t.TempDir(), "core", string(whole[:size])), sonde.Options{})
			if err == nil || size > 4 && !strings.Contains(err.Error(), "truncated") {
				t.Errorf("%d bytes of it: %v", size, err)
			}
		}
	})
	t.Run("another architecture", func(t *testing.T) {
		other := bytes.Clone(whole[:1<<16])
		other[18] = 243
		if _, err := sonde.Open(testbed.Write(t, t.TempDir(), "core", string(other)), sonde.Options{}); err == nil || !strings.Contains(err.Error(), "is for riscv") {
			t.Errorf("got %v", err)
		}
	})
}

const crossRoot = "/usr/aarch64-linux-gnu"

func emulatedCore(t *testing.T, argv ...string) string {
	// The emulator's own core is of no use, and a directory of its name keeps it from being written.
	cmd := exec.Command(testbed.Need(t, "qemu-aarch64"), append([]string{"-cpu", "max", "-L", crossRoot}, argv...)...)
	cmd.Dir = t.TempDir()
	testbed.Write(t, cmd.Dir, "core/keep", "")
	p := testbed.Launch(t, cmd)
	p.Await("ready")
	p.Settle().Signal(syscall.SIGABRT)
	_ = cmd.Wait()
	cores, _ := filepath.Glob(filepath.Join(cmd.Dir, "qemu_*.core"))
	if len(cores) != 1 {
		testbed.Missing(t, "a hard limit that allows core dumps (ulimit -Hc)")
	}
	return cores[0]
}

// TestARM64Core has qemu write the core, which lists no files, and signs return addresses.
func TestARM64Core(t *testing.T) {
	for _, flags := range []string{"-mbranch-protection=standard", "-mbranch-protection=standard -static -O0"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			exe := testbed.NativeTarget(t, "aarch64-linux-gnu-g++", strings.Fields(flags)...)
			d := dump(t, emulatedCore(t, exe, "2", "3"), sonde.Options{Exe: exe, Sysroot: crossRoot})
			for bottom, above := range map[string]string{
				"worker_main": "park descend descend descend", "signal_main": "park on_signal  busy", "altstack_main": "park on_signal  busy",
				"noreturn_main": "park never_returns ends_in_call", "inline_main": "park inline_inner inline_outer", "lock_a_main": "lock_both", "main": "",
			} {
				var names []string
				for _, f := range wantWhole(t, d, bottom).Frames {
					names = append(names, f.Function)
				}
				if got := strings.Join(names, " "); !strings.Contains(got, above+" "+bottom) {
					t.Errorf("got %s, want %s %s", got, above, bottom)
				}
			}
		})
	}
}

// TestARM64WithoutTheLinkRegister walks each thread of a core as /proc would show it.
func TestARM64WithoutTheLinkRegister(t *testing.T) {
	exe := testbed.Compile(t, "aarch64-linux-gnu-gcc", "leaves", "-O2", "-mbranch-protection=standard", "-pthread", testbed.Workload(t, "native", "leaves.c"))
	target, err := process.OpenCore(emulatedCore(t, exe), process.CoreOptions{Exe: exe, Sysroot: crossRoot})
	check(t, err)
	defer target.Close()
	code := native.New(target, native.Options{NamesOnly: true})
	defer code.Close()
	walker := stack.NewWalker(target, code)
	walker.Prepare()
	snapshot, err := target.Capture(process.Plan{})
	check(t, err)
	var recovered []string
	for _, thread := range snapshot.Threads {
		want := walker.Walk(snapshot, thread)
		blocked := *thread
		blocked.Regs, blocked.NoStop = new(*thread.Regs), "this is a test"
		blocked.Regs.Keep(1 << arch.XSP)
		got := walker.Walk(snapshot, &blocked)
		if len(got.Frames) > len(want.Frames) || len(got.Frames) < len(want.Frames) && got.Truncated == "" {
			t.Fatalf("thread %d has %d frames, want %d", thread.TID, len(got.Frames), len(want.Frames))
		}
		for i, f := range got.Frames {
			if f.Function != want.Frames[i].Function || f.PC != want.Frames[i].PC && !f.Synthesized {
				t.Errorf("frame %d of thread %d is %s at %v, want %+v", i, thread.TID, f.Function, f.PC.Addr(), want.Frames[i])
			}
			if f.FoundBy == stack.FoundByAnalysis {
				recovered = append(recovered, fmt.Sprint(f.Function, " ", f.Synthesized))
			}
		}
	}
	if slices.Sort(recovered); !slices.Equal(recovered, []string{"once false", "through_plt false", "twice true"}) {
		t.Errorf("the callers that were found are %q", recovered)
	}
}
