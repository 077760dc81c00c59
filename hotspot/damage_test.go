//go:build linux

package hotspot_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A victim is a stopped JVM of the test's own, whose memory it may damage.
type victim struct {
	*process.Target
	t      *testing.T
	memory *os.File
}

func newVictim(t *testing.T, release int) *victim {
	program := testbed.Java(t, release).Start(classes(t), "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "Target", "3", fmt.Sprint(depth))
	program.Signal(syscall.SIGSTOP)
	memory, err := os.OpenFile("/proc/"+program.Arg()+"/mem", os.O_RDWR, 0)
	check(t, err)
	t.Cleanup(func() { memory.Close() })
	return &victim{open(t, program.Arg()).Target, t, memory}
}

// with runs fn on a fresh view of the JVM while a word of it is changed.
func (v *victim) with(addr process.Addr, value uint64, fn func(*process.Target)) {
	v.t.Helper()
	old := make([]byte, 8)
	if v.Read(old, addr) != nil {
		return
	}
	_, err := v.memory.WriteAt(binary.LittleEndian.AppendUint64(nil, value), int64(addr))
	check(v.t, err)
	live, err := process.OpenLive(v.PID)
	check(v.t, err)
	fn(live.Target)
	live.Close()
	_, err = v.memory.WriteAt(old, int64(addr))
	check(v.t, err)
}

func (v *victim) word(addr process.Addr) process.Addr {
	r := process.Reader{Memory: v.NewCache()}
	return r.Pointer(addr)
}

// tableEntry returns where one of the VM's tables points to a name, which each entry does at an offset.
func (v *victim) tableEntry(kind string, offset process.Addr, name string) process.Addr {
	r := process.Reader{Memory: v.NewCache()}
	for _, m := range v.Modules() {
		if table, ok := m.Lookup(kind + "s"); ok {
			stride, _ := m.Lookup(kind + "EntryArrayStride")
			for entry := r.Pointer(table); r.Err == nil; entry += r.Pointer(stride) {
				if r.CString(r.Pointer(entry+offset), 200) == name {
					return entry + offset
				}
			}
		}
	}
	v.t.Fatalf("no entry %s: %v", name, r.Err)
	return 0
}

func TestDamagedJVM(t *testing.T) {
	v := newVictim(t, 25)
	sound := dump(t, v.Target)
	lambda := frameOf(t, threadNamed(t, sound, "worker-0"), "Target.lambda$main$0")

	t.Run("a field is renamed", func(t *testing.T) {
		entry := v.tableEntry("gHotSpotVMStruct", 8, "_immutable_data")
		v.with(entry, uint64(v.word(entry))+1, func(target *process.Target) {
			d := dump(t, target)
			expect(t, len(d.Warnings) == 1 && strings.Contains(d.Warnings[0], "lack nmethod::_immutable_data"), "warnings: %q", d.Warnings)
			expect(t, frameOf(t, threadNamed(t, d, "worker-0"), "Unsafe_Park").Runtime == "native", "no native frames")
			_, err := openJVM(t, target).Flags()
			check(t, err)
		})
	})
	t.Run("a constant is changed", func(t *testing.T) {
		v.with(v.tableEntry("gHotSpotVMIntConstant", 0, "frame::interpreter_frame_sender_sp_offset")+8, 5, func(target *process.Target) {
			d := dump(t, target)
			expect(t, len(d.Warnings) == 1 && strings.Contains(d.Warnings[0], "sender_sp_offset = 5"), "warnings: %q", d.Warnings)
		})
	})
	costsOneThread := func(addr process.Addr, value uint64, reason string) {
		t.Run(reason, func(t *testing.T) {
			v.with(addr, value, func(target *process.Target) {
				d := dump(t, target)
				hurt := threadNamed(t, d, "worker-0")
				expect(t, strings.Contains(hurt.Truncated, reason) && frameOf(t, hurt, "Target.outer").Line > 0, "%s", show(hurt))
				expectCalls(t, threadNamed(t, d, "worker-1"), "Target.outer", "Target$1.run")
				expect(t, len(d.Deadlocks) == 2, "deadlocks: %v", d.Deadlocks)
			})
		})
	}
	const senderSP, method = 8, 24 // below an interpreter frame's pointer
	costsOneThread(lambda.FP-method, uint64(lambda.FP), "no Java method")
	costsOneThread(lambda.FP+8, uint64(lambda.PC.Addr())+1<<40, "not in Java code")
	costsOneThread(lambda.FP-senderSP, uint64(lambda.SP)-64, "lies below it")
	t.Run("a frame is its own caller", func(t *testing.T) {
		v.with(lambda.FP, uint64(lambda.FP), func(*process.Target) {
			v.with(lambda.FP+8, uint64(lambda.PC.Addr()), func(*process.Target) { costsOneThread(lambda.FP-senderSP, uint64(lambda.SP), "loops back") })
		})
	})
	t.Run("at random", func(t *testing.T) { damageAtRandom(t, v, sound) })
}

// damageAtRandom changes words in and near the structures that frames lead to.
// Every view must end, and a thread's stack must be whole or say why it is not.
func damageAtRandom(t *testing.T, v *victim, sound *stack.Dump) {
	var places []process.Addr
	for _, thread := range sound.Threads {
		if thread.WaitingOn != nil {
			places = append(places, thread.WaitingOn.Addr)
		}
		for _, f := range javaFrames(thread) {
			if places = append(places, f.PC.Addr()-300, f.SP); f.Tier == "interpreted" && f.HasFP {
				places = append(places, v.word(f.FP-24))
			}
		}
	}
	random, hurt := rand.New(rand.NewPCG(1, 2)), 0
	for round := range testbed.Rounds(40, 1000) {
		addr := places[random.IntN(len(places))] &^ 7
		for range random.IntN(3) {
			if next := v.word(addr + process.Addr(8*random.IntN(12))); v.MappingAt(next) != nil && v.MappingAt(next).Writable {
				addr = next &^ 7
			}
		}
		addr += process.Addr(8 * random.IntN(16))
		values := []uint64{0, 1, ^uint64(0), 0x7fffffff7fffffff, random.Uint64(), uint64(addr), uint64(v.word(addr)) + 8}
		if round == 0 { // one that is sure to matter: a Method's pointer to its ConstMethod
			addr, values = v.word(frameOf(t, threadNamed(t, sound, "main"), "Target.main").FP-24)+8, values[:1]
		}
		if m := v.MappingAt(addr); m == nil || !m.Writable {
			continue
		}
		v.with(addr, values[random.IntN(len(values))], func(target *process.Target) {
			for _, thread := range dump(t, target).Threads {
				expect(t, len(thread.Frames) > 0 || thread.Truncated != "" || thread.Virtual, "round %d: %s", round, show(thread))
				if thread.Truncated != "" {
					hurt++
				}
			}
			jvm, err := hotspot.Open(target)
			if err != nil || round%4 != 0 {
				return
			}
			jvm.Info()
			_, _ = jvm.Properties()
			if s, err := jvm.Code(); err == nil {
				for i := range s.Symbols {
					_ = s.Load(i, code.AllFacets, new(code.Function))
				}
			}
		})
	}
	expect(t, hurt > 0, "no damage was ever noticed")
}

func TestAnotherVM(t *testing.T) {
	dir := t.TempDir()
	empty := testbed.Write(t, dir, "empty.c", "int JNI_CreateJavaVM;")
	for _, name := range []string{"libjvm.so", "libj9vm29.so"} {
		testbed.Run(t, "gcc", "-shared", "-fPIC", empty, "-o", dir+"/"+name)
	}
	launcher := testbed.AnyJava(t, 21).CompileC("embed.c", "java", "-ldl", "-Wl,--no-as-needed", dir+"/libj9vm29.so")
	d := dump(t, open(t, testbed.Start(t, launcher, dir+"/libjvm.so", "", "early").Arg()).Target)
	expectCalls(t, d.Threads[0], "main")
	expect(t, slices.Equal(d.Warnings, []string{"no Java frames: not a HotSpot VM: this is OpenJ9, which has no gHotSpotVMTypes"}), "warnings: %q", d.Warnings)
}
