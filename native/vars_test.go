//go:build linux

package native_test

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/varstest"
	"github.com/sonde-tools/sonde/stack"
)

// varsAgreeWithGDB checks that every value equals gdb's, and that at least 95% of gdb's are there.
func varsAgreeWithGDB(t *testing.T, exe, core string) {
	t.Helper()
	ours := map[int][][]stack.Var{}
	for _, thread := range varstest.Dump(t, core, stack.VarOptions{ShowSecrets: true}).Threads {
		for _, f := range thread.Frames {
			if f.Runtime == "native" { // and not Python's
				ours[thread.TID] = append(ours[thread.TID], f.Vars())
			}
		}
	}
	encoded, _ := json.Marshal(ours)
	cmd := exec.Command(testbed.Need(t, "gdb"), "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off",
		"-iex", "set backtrace past-main on", "-iex", "set backtrace past-entry on", "-x", testbed.Workload(t, "native", "vars_gdb.py"), exe, core)
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "SONDE_VARS="+testbed.Write(t, t.TempDir(), "vars.json", string(encoded)))
	out, _ := cmd.CombinedOutput()
	_, totals, _ := strings.Cut(string(out), "\ntotals ")
	var theirs, equal, added, clobbered int
	_, _ = fmt.Sscan(totals, &theirs, &equal, &added, &clobbered)
	t.Logf("%d of gdb's %d values are equal, and %d more are shown; gdb takes another %d from registers that calls overwrite", equal, theirs, added, clobbered)
	if strings.Contains(string(out), "\ndiffers ") || theirs == 0 || 100*equal < 95*theirs {
		lines := strings.Split(string(out), "\n")
		slices.Sort(lines)
		t.Errorf("%s", strings.Join(slices.Compact(lines), "\n"))
	}
}

const (
	cVars = `
		handle: request = 0x... → {id = 1001, path = "/index.html", method = PUT, password = ****, from = {x = 1, y = 2}, number = 7, ...}
		handle: api_token = ****
		handle: limit = -12
		in_pieces: where = {x = ..., y = -2}
		inlined: inner = 2003
		forgets: constant = 42
		scalars: letter = 113 'q'
		scalars: name = "café\n\x1b[2J"
		scalars: huge = -1208925819614629174706176000
		scalars: third = 0.33333334
		scalars: precise = -2.625
		scalars: z = 1.5-2i
		scalars: unknown = 99
		scalars: flags = {ready = 1, delta = -9, method = DELETE, wide = 124396302207403}
		scalars: grid = [[1, 2, 3], [4, 5, 6]]
		scalars: many = [9, 0, ..., 0, … 84 more]
		scalars: wild = 0x10 <unreadable>
		scalars: dangling = 0x18 → <unreadable>
		scalars: url = "postgres://****@db/shop"
		scalars: options = ["--password", ****, "-v"]
		scalars: callback = 0x... (park)
		scalars: endless = "xxx...xxx"…
		scalars: later = ...(may not be set yet)`
	cxxVars = `
		shop::Order::ship(...): this = 0x... → {name = "base", count = 3, secret = ****, colour = green}
		shop::Order::ship(...): to = "brief"
		shop::Order::ship(...): note = "yyyy"
		shop::Order::ship(...): sizes = [1, 2, 3]
		main: lengthy = "yyy...yyy"…
		main: with_nul = "a\x00b"
		main: none = []
		main: words = ["one", "two"]
		main: order = 0x... → {name = "base", ...}
		main: shared = 0x... → 0.5
		main: empty = 0x0
		main: impostor = {_M_start = 0x0, _M_finish = 0x0}`
	rustVars = `
		vars::serve: name = "héllo"
		vars::serve: sizes = [1, 2, 3]
		vars::serve: login = {user = "ann", password = ****, port = 5432}
		vars::main: owned = "héllo"
		vars::main: words = ["one", "two"]
		vars::main: some = Some(-5)
		vars::main: none = None
		vars::main: text = Some("inside")
		vars::main: good = Ok(7)
		vars::main: bad = Err("broken")
		vars::main: shapes = [Dot, Circle {radius = 1.5}, Pair(-1, 233 'é')]
		vars::main: pair = (true, 1267650600228229401496703205376)
		vars::main: boxed = 9
		vars::main: shared = "shared"
		vars::main: path = "/etc/hosts"`
)

func TestVars(t *testing.T) {
	builds := []string{"gcc -O0", "gcc -O2", "clang-19 -O0", "clang-19 -O2", "g++ -O2 -gdwarf-4", "clang++-19 -O0", "rustc -O"}
	more := []string{
		"gcc -O2 -gdwarf-4", "gcc -O2 -gdwarf-2", "gcc -O2 -flto", "gcc -O2 -gz -no-pie", "clang-19 -O2 -gdwarf-4",
		"g++ -O0", "g++ -O2", "clang++-19 -O2", "rustc -Copt-level=0",
	}
	for _, build := range append(builds, more[:testbed.Rounds(0, len(more))]...) {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			compiler, flags := strings.Fields(build)[0], append([]string{"-g"}, strings.Fields(build)[1:]...)
			source, known := "vars.c", cVars
			switch {
			case compiler == "rustc":
				source, known = "vars.rs", rustVars
			case strings.Contains(compiler, "++"):
				source, known, flags = "vars.cc", cxxVars, append(flags, "-std=c++17")
			}
			exe := testbed.Compile(t, compiler, "vars", append(flags, testbed.Workload(t, "native", source))...)
			p := testbed.Start(t, exe, "2").Settle()
			varstest.Want(t, varstest.Dump(t, p.Arg(), stack.VarOptions{SkipPlumbing: true}), known)
			core := p.Crash(syscall.SIGABRT)
			if text := varstest.Text(varstest.Dump(t, core, stack.VarOptions{})); strings.Contains(text, "hunter2") {
				t.Errorf("a secret shows:\n%s", text)
			}
			if compiler != "rustc" {
				varsAgreeWithGDB(t, exe, core)
			}
		})
	}
}

func compileVars(t *testing.T, compiler string, flags ...string) string {
	return testbed.Compile(t, compiler, "vars", append(flags, "-O2", "-g", testbed.Workload(t, "native", "vars.c"))...)
}

func TestVarsInOtherFiles(t *testing.T) {
	check := func(t *testing.T, exe string) {
		varstest.Want(t, varstest.Dump(t, testbed.Start(t, exe, "2").Settle().Arg(), stack.VarOptions{SkipPlumbing: true}), cVars)
	}
	for _, build := range []string{"gcc -gdwarf-4", "gcc -gdwarf-5", "clang-19 -gdwarf-5"} {
		t.Run("split, "+build, func(t *testing.T) {
			compiler, version, _ := strings.Cut(build, " ")
			check(t, testbed.Compile(t, compiler, "vars", compileVars(t, compiler, "-c", "-gsplit-dwarf", version)))
		})
	}
	t.Run("dwz", func(t *testing.T) {
		exe := compileVars(t, "gcc")
		testbed.Run(t, "dwz", "-m", exe+".common", exe, testbed.Write(t, t.TempDir(), "twin", string(testbed.Read(t, exe))))
		check(t, exe)
	})
}

func TestVarsAreNeverWrong(t *testing.T) {
	exe := compileVars(t, "gcc")
	t.Run("live", func(t *testing.T) {
		p := testbed.Start(t, exe, "2").Settle()
		varstest.Want(t, varstest.Dump(t, p.Arg(), stack.VarOptions{ShowSecrets: true}), `
			forgets: given = 2002
			ping: left = (optimized away)
			in_pieces: moved = {x = <optimized away>, y = 5}
			reader: wanted = (its register is unknown without a stop, and a stop could end its read call early)
			handle: api_token = "hunter2"`)
		if d := dump(t, p.Settle().Arg()); d.Pause != 0 || varstest.Text(d) != "" {
			t.Errorf("unasked, it paused for %v and read %s", d.Pause, varstest.Text(d))
		}
	})
	t.Run("crash", func(t *testing.T) {
		core := testbed.Launch(t, exec.Command(exe, "0", "crash")).Crash(nil)
		varstest.Want(t, varstest.Dump(t, core, stack.VarOptions{}), "faults: scale = 2500\nfaults: offset = 250\nfaults: count = 1000")
		varsAgreeWithGDB(t, exe, core)
	})
	t.Run("recursion", func(t *testing.T) {
		exe := testbed.Compile(t, "gcc", "running", "-O2", "-g", "-pthread", testbed.Workload(t, "native", "running.c"))
		thread := want(t, varstest.Dump(t, testbed.Start(t, exe, "pool").Settle().Arg(), stack.VarOptions{SkipPlumbing: true}), "park descend")
		calls := slices.DeleteFunc(thread.Frames, func(f stack.Frame) bool { return f.Function != "descend" })
		for i, f := range calls {
			if left := f.Vars()[0]; left.Value != fmt.Sprint(i) {
				t.Fatalf("call %d of %d has %+v", i, len(calls), left)
			}
		}
	})
	t.Run("running", func(t *testing.T) {
		p := testbed.Start(t, exe, "0", "spin")
		testbed.Eventually(t, "it spins", func() bool { return find(dump(t, p.Arg()), "spins main") != nil })
		varstest.Want(t, varstest.Dump(t, p.Arg(), stack.VarOptions{}), "spins: step = 1000\nspins: counter = 0x... → ... ("+stack.MayHaveChanged+")")
	})
}

func TestVarsOfOtherPrograms(t *testing.T) {
	t.Run("target", func(t *testing.T) {
		exe := testbed.NativeTarget(t, "g++")
		varsAgreeWithGDB(t, exe, testbed.Start(t, exe, "1", "5").Settle().Crash(syscall.SIGABRT))
	})
	const script = "import json, queue, threading\nq = queue.Queue()\n" +
		"threading.Thread(target=lambda: sorted([2, 1], key=lambda _: json.loads('{}', object_hook=lambda _: q.get()))).start()\n" +
		"print('ready', flush=True)"
	for _, name := range []string{"python3", "python3-dbg"} {
		t.Run(name, func(t *testing.T) {
			testbed.Soak(t)
			testbed.Need(t, "python3-dbg")
			exe := "/usr/bin/" + name
			varsAgreeWithGDB(t, exe, testbed.Start(t, exe, "-c", script).Settle().Crash(syscall.SIGABRT))
		})
	}
}

// FuzzVars reads a core by an executable whose debug information is damaged.
func FuzzVars(f *testing.F) {
	type program struct {
		core  string
		image []byte
		debug []elf.SectionHeader
	}
	var programs []program
	for _, build := range [][]string{{"gcc", "vars.c", "-O2"}, {"g++", "vars.cc", "-O1"}, {"rustc", "vars.rs", "-O"}}[:testbed.Rounds(1, 3)] {
		exe := testbed.Compile(f, build[0], "vars", "-g", build[2], testbed.Workload(f, "native", build[1]))
		p := program{core: testbed.Start(f, exe, "1").Settle().Crash(syscall.SIGABRT), image: testbed.Read(f, exe)}
		file, err := elf.NewFile(bytes.NewReader(p.image))
		if err != nil {
			f.Fatal(err)
		}
		for _, name := range []string{".debug_info", ".debug_info", ".debug_abbrev", ".debug_loclists", ".debug_loc"} {
			if s := file.Section(name); s != nil {
				p.debug = append(p.debug, s.SectionHeader)
			}
		}
		programs = append(programs, p)
	}
	for seed := range testbed.Rounds(100, 3000) {
		f.Add(uint64(seed))
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := programs[random.IntN(len(programs))]
		image, section := slices.Clone(p.image), p.debug[random.IntN(len(p.debug))]
		for range 1 + random.IntN(8) {
			image[section.Offset+random.Uint64N(min(section.Size, 32<<10))] = byte(random.Uint32())
		}
		options := sonde.Options{Exe: testbed.Write(t, t.TempDir(), "vars", string(image)), PlumbingNamesOnly: true}
		dumps, err := sonde.Stacks(t.Context(), p.core, options, sonde.StackOptions{Vars: new(stack.VarOptions)})
		if err != nil {
			t.Fatal(err)
		}
		for _, thread := range dumps[0].Threads {
			for _, frame := range thread.Frames {
				if i := slices.IndexFunc(frame.Vars(), func(v stack.Var) bool { return v.Value == "" && v.Note == "" || len(v.Value) > 8<<10 }); i >= 0 {
					t.Errorf("%s has %+v", frame.Function, frame.Vars()[i])
				}
			}
		}
	})
}
