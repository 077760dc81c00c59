package coreclr_test

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/internal/r2r"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/format/pe"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A perfEntry is a line of the map that the runtime writes for perf.
type perfEntry struct {
	process.Range
	method, tier string
}

var perfLine = regexp.MustCompile(`^(?:0x)?(\w+) (\w+) .*?::(.*)\[(\w+)\]$`)

var perfTiers = map[string]string{
	"QuickJitted": "tier0", "OptimizedTier1": "tier1", "OptimizedTier1OSR": "tier1-osr",
	"InstrumentedTier": "tier0-instrumented", "InstrumentedTierOptimized": "tier1-instrumented",
	"Optimized": "untiered",
}

func perfMapSettings(dir string) []string {
	return []string{"DOTNET_PerfMapEnabled=3", "DOTNET_PerfMapJitDumpPath=" + dir}
}

func readPerfMap(t *testing.T, dir string, pid int) (entries []perfEntry) {
	t.Helper()
	for line := range strings.Lines(string(testbed.Read(t, filepath.Join(dir, fmt.Sprintf("perf-%d.map", pid))))) {
		if m := perfLine.FindStringSubmatch(strings.TrimSpace(line)); m != nil {
			start, _ := strconv.ParseUint(m[1], 16, 64)
			size, _ := strconv.ParseUint(m[2], 16, 64)
			entries = append(entries, perfEntry{process.Range{Start: process.Addr(start), End: process.Addr(start + size)}, m[3], m[4]})
		}
	}
	slices.SortFunc(entries, func(a, b perfEntry) int { return cmp.Compare(a.Start, b.Start) })
	return entries
}

// matches reports whether a function has the entry's method name, and a tier its tier.
func (e *perfEntry) matches(function, tier string) bool {
	name := function[strings.LastIndexByte(strings.TrimSuffix(strings.TrimSuffix(function, ".ctor"), ".cctor"), '.')+1:]
	// .NET 8 optimises two cast helpers as it starts, and calls their only code tier 1.
	// Code that the JIT declined to optimise is called that, whatever its tier.
	return strings.Contains(e.method, strings.TrimPrefix(name, ".")) && (perfTiers[e.tier] == tier || e.tier == "MinOptJitted" || tier == "untiered" && strings.Contains(function, ".CastHelpers."))
}

// A judge checks the frames of many dumps of one process against other sources:
// the runtime's perf map, the tables of ReadyToRun files, and frame pointers.
type judge struct {
	t               *testing.T
	jitted          map[process.Addr]stack.Frame
	images          map[string]func(rva uint32) string
	stacks, bottoms int
	frames, chained int
}

func newJudge(t *testing.T) *judge {
	return &judge{t: t, jitted: map[process.Addr]stack.Frame{}, images: map[string]func(uint32) string{}}
}

func (j *judge) look(d *stack.Dump) {
	for _, thread := range d.Threads {
		if thread.ManagedState == "" && len(managed(thread)) == 0 || thread.Stack == nil {
			continue
		}
		if j.stacks++; thread.Truncated == "" {
			j.bottoms++
		} else {
			j.t.Log(describe(thread))
		}
		for i, f := range thread.Frames {
			if f.Runtime != "dotnet" || f.Inlined || f.Function == "" {
				continue
			}
			j.frames++
			if f.Tier != "r2r" {
				j.jitted[f.PC.Lookup()] = f
			} else if want := j.nameInImage(d.Target, f.PC.Lookup()); want != "" && f.Function != want {
				j.t.Errorf("%v is in %s\n%s", f.PC.Addr(), want, describe(thread))
			}
			// A frame pointer that points into its own frame points just below the return address.
			if i+1 < len(thread.Frames) && !f.PC.IsExact() && f.HasFP && f.Note == "" && f.FP >= f.SP && f.FP < thread.Frames[i+1].SP {
				if j.chained++; f.FP+16 != thread.Frames[i+1].SP && f.Tier != "tier1-osr" {
					j.t.Errorf("frame %d disagrees with its frame pointer %v\n%s", i, f.FP, describe(thread))
				}
			}
		}
	}
}

// nameInImage returns the name of the non-generic method at a PC by the file's own tables.
func (j *judge) nameInImage(target *process.Target, pc process.Addr) string {
	mapping := target.MappingAt(pc)
	if mapping == nil {
		return "" // loaded since the dump began
	}
	if j.images[mapping.Path] == nil {
		j.images[mapping.Path] = imageNames(j.t, mapping.Path)
	}
	return j.images[mapping.Path](uint32(uint64(pc-mapping.Start) + mapping.Offset))
}

func imageNames(t *testing.T, path string) func(offset uint32) string {
	file := must(pe.Parse(testbed.Read(t, path)))(t)
	image := must(r2r.Open(file))(t)
	methods := must(image.Methods())(t)
	names := must(metadata.Parse(must(file.Bytes(must(file.CLIHeader())(t).Metadata))(t)))(t)
	return func(offset uint32) string {
		for _, s := range file.Sections {
			if offset-s.Offset >= s.FileSize {
				continue
			}
			if i, ok := image.FindFunction(offset - s.Offset + s.RVA); ok {
				if m := r2r.MethodAt(methods, i); m != nil && !m.Token.IsNil() {
					return must(names.FullName(m.Token))(t)
				}
			}
		}
		return ""
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// checkJitted compares the JIT frames so far with the perf map of a process that has ended.
func (j *judge) checkJitted(entries []perfEntry) {
	for pc, f := range j.jitted {
		i, _ := slices.BinarySearchFunc(entries, pc+1, func(e perfEntry, at process.Addr) int { return cmp.Compare(e.Start, at) })
		if f.Note == "dynamic method" || i == len(entries) && !entries[i-1].Contains(pc) {
			continue // its address may have been reused, or its line was not written out
		}
		if i == 0 || !entries[i-1].Contains(pc) || !entries[i-1].matches(f.Function, f.Tier) {
			j.t.Errorf("%v is %s [%s], but the runtime says %+v", pc, f.Function, f.Tier, entries[max(i-1, 0)])
		}
	}
	clear(j.jitted)
}

func (j *judge) conclude() {
	j.t.Logf("%d of %d stacks reached the bottom; %d frames, of which %d agree with a frame pointer", j.bottoms, j.stacks, j.frames, j.chained)
	// One miss is allowed in a short run, where it would be more than one in a hundred.
	if j.stacks-j.bottoms > max(j.stacks/100, 1) || j.chained == 0 {
		j.t.Fail()
	}
}

// watch dumps a program until it ends or enough dumps are taken, and returns their number.
func (j *judge) watch(cmd *exec.Cmd, mapDir string, want int) (taken int) {
	p := testbed.Launch(j.t, cmd)
	for ; taken < want; time.Sleep(10 * time.Millisecond) {
		target, err := sonde.OpenPID(p.PID, sonde.Options{})
		if err != nil {
			break
		}
		d, err := target.Stack(0)
		if err == nil && target.Live.Refresh() == nil && slices.ContainsFunc(d.Threads, func(t *stack.Thread) bool { return len(managed(t)) > 0 }) {
			taken++
			j.look(d)
		}
		target.Close()
	}
	p.Kill()
	j.checkJitted(readPerfMap(j.t, mapDir, p.PID))
	return taken
}

func TestBusyCompiler(t *testing.T) {
	sdk, dotnet := testbed.DotnetSDK(t)
	dir := t.TempDir()
	args := append(perfMapSettings(dir), "-nologo", "-noconfig", "-nostdlib", "-unsafe", "-optimize+", "-target:library", "-out:"+filepath.Join(dir, "out.dll"))
	for _, reference := range must(filepath.Glob(filepath.Join(dotnet.Framework, "*.dll")))(t) {
		args = append(args, "-r:"+reference)
	}
	for i := range 100 {
		for _, name := range []string{"Jit", "Corners"} {
			text := string(testbed.Read(t, testbed.Workload(t, "coreclr", name+".cs")))
			args = append(args, testbed.Write(t, dir, fmt.Sprint(name, i, ".cs"), strings.Replace(text, "namespace Workload", fmt.Sprint("namespace Copy", i), 1)))
		}
	}
	j := newJudge(t)
	for left := testbed.Rounds(60, 500); left > 0; {
		taken := j.watch(command(dotnet, filepath.Join(sdk, "Roslyn", "bincore", "csc.dll"), append(args, "DOTNET_GCHeapHardLimit=0x40000000")...), dir, left)
		if left -= taken; taken == 0 {
			t.Fatal("the compiler ended before it could be dumped")
		}
	}
	j.conclude()
}

// The compiler runs only on the newest runtime.
func TestBusyProgram(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		j, dir, want := newJudge(t), t.TempDir(), testbed.Rounds(30, 500)
		if taken := j.watch(command(dotnet, workload(t, "Jit"), append(perfMapSettings(dir), "busy")...), dir, want); taken < want {
			t.Fatalf("the program ended after %d dumps", taken)
		}
		j.conclude()
	})
}

// A cache holds pages from many moments, while the runtime grows and frees its tables of tiers.
func TestTiersThroughAnOldCache(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p := start(t, command(dotnet, workload(t, "Jit"), "busy", "DOTNET_ReadyToRun=0", "DOTNET_TC_CallCountingDelayMs=0"))
		p.Signal(syscall.SIGSTOP)
		live := must(process.OpenLive(p.PID))(t)
		defer live.Close()
		open := func() *vm.VM {
			runtime := must(vm.Open(live.Target, vm.Find(live.Target)))(t)
			t.Cleanup(runtime.Close)
			return runtime
		}
		runtime, old := open(), live.NewCache()
		for _, m := range live.Mappings() {
			if m.Path == "[heap]" {
				old.Prefetch(m.Range)
			}
		}
		early := len(tiersOf(runtime, old))
		p.Signal(syscall.SIGCONT)
		testbed.Eventually(t, "the tables have grown", func() bool {
			time.Sleep(50 * time.Millisecond)
			return len(tiersOf(runtime, live.NewCache())) > early+1500
		})
		p.Signal(syscall.SIGSTOP)
		testbed.Eventually(t, "it has stopped", func() bool { return strings.Trim(p.States(), "T") == "" })
		got, wrong := tiersOf(runtime, old), 0
		for start, want := range tiersOf(open(), live.NewCache()) {
			if got[start] != want {
				wrong++
			}
		}
		if wrong > 0 {
			t.Errorf("%d of %d methods have another tier than through a new cache", wrong, len(got))
		}
	})
}

// tiersOf lists the JIT's code as it is now, and reads each tier through memory.
func tiersOf(runtime *vm.VM, memory process.Memory) map[process.Addr]vm.Tier {
	tiers, now := map[process.Addr]vm.Tier{}, runtime.View(runtime.Target.NewCache())
	for _, section := range now.Sections() {
		if !section.IsHeap() {
			continue
		}
		for start := range now.Fork().Blocks(section) {
			v := now.Fork()
			if c := v.Block(section, start); c != nil {
				if m := v.Method(c.Method); v.Err == nil {
					tiers[start] = runtime.View(memory).Tier(c, m)
				}
			}
		}
	}
	return tiers
}

// A profiler walks samples late, from registers and a copy of the stack alone. By then
// their threads may have ended, and their dynamic methods made room for others.
func TestLateSamplesNeverGetAnotherMethodsName(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		live := must(process.OpenLive(start(t, command(dotnet, workload(t, "Churn"))).PID))(t)
		defer live.Close()
		runtime, machine := coreclr.NewRuntime(live.Target), native.New(live.Target, native.Options{})
		defer runtime.Close()
		defer machine.Close()
		walker := stack.NewWalker(live.Target, runtime, machine)
		walker.Prepare()
		for seen, want := 0, testbed.Rounds(10, 300); seen < want; {
			samples := takeSamples(t, live, 5)
			if err := live.Refresh(); err != nil {
				t.Fatal(err)
			}
			walker.Prepare()
			late := &process.Snapshot{Memory: live.NewCache()}
			for _, sample := range samples {
				thread := walker.Walk(late, sample)
				frames := managed(thread)
				i := slices.IndexFunc(frames, func(f stack.Frame) bool {
					return strings.HasSuffix(f.Function, ".Even") || strings.HasSuffix(f.Function, ".Odd")
				})
				if i < 0 {
					continue
				}
				seen++
				caller := "Calls" + strings.TrimPrefix(frames[i].Function, "Workload.Churn.")
				if i+3 >= len(frames) || frames[i+1].Function != caller && (frames[i+1].Function != "" || frames[i+1].Note == "") ||
					frames[i+2].Function != "Workload.Churn.Round" || frames[i+3].Function != "Lasting" {
					t.Fatalf("want %s or a reason, and then Round and Lasting\n%s", caller, describe(thread))
				}
			}
		}
	})
}

// takeSamples copies running threads as perf would.
func takeSamples(t *testing.T, live *process.Live, count int) (samples []*process.Thread) {
	for range count {
		for _, thread := range must(live.Capture(process.Plan{Want: func(t *process.Thread) bool { return t.State == process.Running }}))(t).Threads {
			if sp, ok := thread.Regs.Get(arch.RSP); ok && thread.Stack != nil {
				thread.Seal()
				data, _ := thread.Stack.View(process.Addr(sp))
				samples = append(samples, &process.Thread{TID: thread.TID, NSTID: thread.NSTID, Copied: thread.Copied, PC: thread.PC, Regs: thread.Regs, Stack: process.Copy(process.Addr(sp), slices.Clone(data))})
			}
		}
		time.Sleep(time.Millisecond)
	}
	return samples
}
