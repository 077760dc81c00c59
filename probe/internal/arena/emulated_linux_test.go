package arena_test

import (
	"bufio"
	stdelf "debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/arena/arenatest"
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// These tests put arm64 probes in a program's file, and run it under qemu-user.

const (
	arenaAt, countersAt, page = 0x4000000, 0x5000000, 4096
	// The newest processor has atomics, BTI and pointer authentication, and the oldest has none of them.
	newest, oldest = "max,pauth-impdef=on,sve=off", "cortex-a57"
)

type emulated struct {
	path      string
	file      *elf.File
	functions []symbols.Symbol
	module    *plan.Module
}

func (e *emulated) function(name string) symbols.Symbol {
	return e.functions[slices.IndexFunc(e.functions, func(f symbols.Symbol) bool { return f.Name == name })]
}

// A probed is a copy of the program with probes.
type probed struct {
	path   string
	arena  []byte
	shared arena.Shared
	index  map[string]int
}

func (e *emulated) probe(t *testing.T, config arena.Config, wanted func(name string) bool) *probed {
	p, seen := &probed{index: map[string]int{}}, map[uint64]bool{}
	var probes []arena.Probe
	for _, f := range e.functions {
		if !wanted(f.Name) || seen[f.Start] {
			continue
		}
		if made, err := e.module.Plan(f.Start, f.Size, config.Timed); err == nil {
			seen[f.Start], p.index[f.Name] = true, len(probes)
			probes = append(probes, arena.Probe{Name: f.Name, Index: len(probes), Plan: made})
		}
	}
	config.Arch, config.CountersAddr, config.TickScale = arch.ARM64, countersAt, arena.TickScale(16) // qemu's
	config.Functions, config.Threads, config.PageSize = len(probes), 4, page
	image, err := arena.Build(config, arenaAt, 0, probes)
	if err != nil {
		t.Fatal(err)
	}
	p.arena = slices.Concat(image.Code, image.Description)
	copy(p.arena, arena.Magic(arch.ARM64))

	// The arena becomes a segment, in place of the last header, and the zeros after it a closed gate.
	data := slices.Clone(e.file.Data)
	for _, patch := range image.Patches {
		text := e.file.Section(".text")
		copy(data[patch.Addr-text.Addr+text.Offset:], patch.New[:patch.Len])
	}
	data = append(data, make([]byte, -len(data)&(page-1))...)
	const headers, headerSize = 64, 56
	if _, err := binary.Encode(data[headers+headerSize*(len(e.file.Segments)-1):], binary.LittleEndian, stdelf.Prog64{
		Type: uint32(stdelf.PT_LOAD), Flags: uint32(stdelf.PF_R | stdelf.PF_W | stdelf.PF_X), Align: page,
		Off: uint64(len(data)), Vaddr: arenaAt, Filesz: uint64(len(p.arena)), Memsz: countersAt + uint64(config.Size()) - arenaAt,
	}); err != nil {
		t.Fatal(err)
	}
	p.path = filepath.Join(t.TempDir(), "probed")
	counters, err := os.Create(p.path + ".counters")
	if err != nil || counters.Truncate(int64(config.Size())) != nil || os.WriteFile(p.path, append(data, p.arena...), 0o755) != nil {
		t.Fatal("cannot write the program", err)
	}
	defer counters.Close()
	p.shared.Counters = config.Counters
	if p.shared.Memory, err = unix.Mmap(int(counters.Fd()), 0, config.Size(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(p.shared.Memory) })
	binary.LittleEndian.PutUint64(p.shared.Memory[page:], countersAt)
	return p
}

func (p *probed) launch(t *testing.T, options ...string) *testbed.Program {
	cmd := exec.Command(testbed.Need(t, "qemu-aarch64"), append(options, p.path)...)
	cmd.Env = append(os.Environ(), "COUNTERS="+p.path+".counters", fmt.Sprint("COUNTERS_AT=", countersAt))
	return testbed.Launch(t, cmd)
}

// expect returns the function's totals.
func (p *probed) expect(t *testing.T, name string, calls, timed uint64) arena.Totals {
	t.Helper()
	i, ok := p.index[name]
	totals, ended := p.shared.Read()[i], uint64(0)
	for _, n := range totals.Histogram {
		ended += n
	}
	if !ok || totals.Calls != calls || ended != timed {
		t.Errorf("%s: %d calls and %d timed, want %d and %d; planned: %v", name, totals.Calls, ended, calls, timed, ok)
	}
	return totals
}

func TestARM64(t *testing.T) {
	e := &emulated{path: testbed.ProbeTargetFor(t, "arm64", "aarch64-linux-gnu-g++", "-static", "-w", "-x", "c", testbed.Workload(t, "probe", "emulated.c"))}
	var err error
	if e.file, err = elf.Open(e.path); err != nil {
		t.Fatal(err)
	}
	defer e.file.Close()
	table := symbols.New(e.file, e.path, nil)
	defer table.Close()
	e.functions = slices.Collect(table.Functions())
	if e.module, err = plan.NewModule(e.file, e.functions); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"not_called": "not entered by a call", "untimed": "computes where", "too_short": "too short", "jumped_into": "jumped into at +4"} {
		f := e.function(name)
		made, err := e.module.Plan(f.Start, f.Size, true)
		if err == nil {
			err = errors.New(made.Untimed)
		}
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, want %q", name, err, want)
		}
	}
	for _, cpu := range []string{newest, oldest} {
		t.Run("every function on "+cpu, func(t *testing.T) { e.testEveryFunction(t, cpu) })
	}
	t.Run("every instruction", e.testEveryInstruction)
	t.Run("tickets", e.testTickets)
}

// testEveryFunction probes the C and C++ libraries too, and so the unwinder.
func (e *emulated) testEveryFunction(t *testing.T, cpu string) {
	plain := testbed.Start(t, testbed.Need(t, "qemu-aarch64"), "-cpu", cpu, e.path)
	want := plain.Ask("sites 100") + plain.Ask("escape 20")
	p := e.probe(t, arena.Config{Counters: arena.Counters{Timed: true}, Atomics: cpu == newest}, func(string) bool { return true })
	target := p.launch(t, "-cpu", cpu)
	target.Await("ready")
	if got := target.Ask("sites 100") + target.Ask("escape 20"); got != want {
		t.Errorf("the results are %s, want %s", got, want)
	}
	for _, site := range testbed.ProbeSites("arm64") {
		p.expect(t, site, 100, 100)
	}
	p.expect(t, "catches", 20, 20)
	p.expect(t, "throws", 20, 10)
	p.expect(t, "jumps_out", 20, 10)

	target.Ask("threads 4 20000")
	p.expect(t, "step", 100+4*20000, 100+4*20000)

	const nap = 20 * time.Millisecond
	began := time.Now()
	target.Ask("descend 50 %d", nap.Microseconds())
	elapsed := time.Since(began)
	if totals := p.expect(t, "descend", 51, 51); totals.Nanoseconds < uint64(nap) || totals.Nanoseconds > uint64(elapsed) || slices.Max(totals.Histogram[:24]) > 0 {
		t.Errorf("a recursion around %v, within %v, gives %+v", nap, elapsed, totals)
	}

	// There are more threads than slots, and the last of them share one.
	target.Ask("threads 50 1000")
	if calls := p.shared.Read()[p.index["step"]].Calls; calls != 100+4*20000+50*1000 {
		t.Errorf("with 50 more threads there are %d calls", calls)
	}
}

func (e *emulated) testTickets(t *testing.T) {
	p := e.probe(t, arena.Config{Counters: arena.Counters{Stacks: 2}}, func(name string) bool { return name == "step" })
	p.shared.WantStacks()
	p.shared.WaitUntil(1 << 62)
	target := p.launch(t, "-cpu", oldest)
	fmt.Fprintln(target.Stdin, "sites 3")
	for n := 2; n > 0; n-- {
		testbed.Eventually(t, "a call waits", func() bool { return p.shared.Ticket(n).Load() > arena.TicketLapsed })
		if p.expect(t, "step", uint64(2-n), 0); n == 2 {
			p.shared.Ticket(n).Store(arena.TicketServed)
		}
	}
	p.shared.WaitUntil(0)
	target.Await("done")
	if p.expect(t, "step", 3, 0); p.shared.Ticket(1).Load() != arena.TicketLapsed {
		t.Error("the last ticket has not lapsed")
	}
}

func (e *emulated) testEveryInstruction(t *testing.T) {
	sites := testbed.ProbeSites("arm64")
	p := e.probe(t, arena.Config{Counters: arena.Counters{Timed: true}, Atomics: true}, func(name string) bool { return slices.Contains(sites, name) })
	socket := filepath.Join(t.TempDir(), "gdb")
	target := p.launch(t, "-cpu", newest, "-g", socket)
	fmt.Fprintln(target.Stdin, "stepped 5")
	d := &debugger{t: t}
	testbed.Eventually(t, "qemu listens", func() bool {
		var err error
		d.conn, err = net.Dial("unix", socket)
		return err == nil
	})
	defer d.conn.Close()
	d.in = bufio.NewReader(d.conn)
	start := e.function("run_sites").Start
	d.ask("Z0,%x,4", start)
	d.ask("c")
	d.ask("z0,%x,4", start)

	const lr, pc = 8 * 30, 8 * 32
	where := process.Range{Start: arenaAt, End: countersAt}
	description, err := arena.Read(arch.ARM64, process.Copy(arenaAt, p.arena), where)
	if err != nil {
		t.Fatal(err)
	}
	ways := &arenatest.Ways{Description: description, Range: where}
	for regs, end := d.registers(), d.registers()[lr:][:8]; !slices.Equal(regs[pc:][:8], end); regs = d.registers() {
		ways.Check(t, regs, d)
		d.ask("s")
		d.memory = nil
	}
	ways.Report(t)
}

// A debugger speaks gdb's remote protocol.
type debugger struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader

	at     process.Addr
	memory []byte
}

func (d *debugger) ask(format string, args ...any) string {
	request, sum := fmt.Sprintf(format, args...), byte(0)
	for _, b := range []byte(request) {
		sum += b
	}
	fmt.Fprintf(d.conn, "$%s#%02x", request, sum)
	answer, err := d.in.ReadString('#')
	if err != nil {
		d.t.Fatalf("%s: %v", request, err)
	}
	fmt.Fprint(d.conn, "+")
	return answer[strings.IndexByte(answer, '$')+1 : len(answer)-1]
}

// registers are as NT_PRSTATUS has them.
func (d *debugger) registers() []byte {
	regs, _ := hex.DecodeString(d.ask("g"))
	return append(regs, 0, 0, 0, 0)
}

// View keeps its last answer until the next step.
func (d *debugger) View(addr process.Addr) (data []byte, err error) {
	const block = 256
	if start := addr &^ (block - 1); d.memory == nil || d.at != start {
		if d.memory, err = hex.DecodeString(d.ask("m%x,%x", uint64(start), block)); err != nil {
			return nil, err
		}
		d.at = start
	}
	return d.memory[addr-d.at:], nil
}
