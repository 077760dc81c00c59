//go:build amd64 || arm64

package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/inject"
	"github.com/sonde-tools/sonde/process"
)

// patience is for how long sonde tries again when a process is busy.
const patience = 2 * time.Second

// traceName names a trace by the process that makes it, and the time.
func traceName() string {
	return fmt.Sprintf("%s%d-%x", arena.NamePrefix, os.Getpid(), time.Now().UnixMicro())
}

// isAbandoned reports whether the sonde that made a trace has gone.
func isAbandoned(path string) bool {
	_, rest, _ := strings.Cut(path, arena.NamePrefix)
	pid, _, _ := strings.Cut(rest, "-")
	_, err := os.Readlink("/proc/" + pid + "/exe")
	return errors.Is(err, fs.ErrNotExist)
}

// Clean removes from a process whatever any trace has left there, and returns
// the number of traces. One that is still running loses its probes.
func Clean(live *process.Live) (int, error) {
	helper := new(ptrace.Helper)
	defer helper.Close()
	r := &removal{live: live, helper: helper, wanted: arena.Owns, thorough: true}
	err := r.run()
	return len(r.traces), err
}

// A removal takes some traces out of a process.
type removal struct {
	live   *process.Live
	helper *ptrace.Helper
	// wanted picks traces by their path.
	wanted func(path string) bool
	// thorough also looks for what a sonde leaves if it is killed while it maps memory.
	thorough bool

	// frozen says why the process can make no system call, if it cannot.
	frozen error
	arenas []mapped
	traces map[string]bool
	// restored says that the original code is back, and lost lists the patches that were not there to undo.
	restored bool
	lost     []arena.Patch
	pause    time.Duration
}

// run tries again while a signal handler has yet to return into a trampoline.
func (r *removal) run() (err error) {
	r.traces = map[string]bool{}
	if err := r.live.Refresh(); err != nil {
		return err
	}
	if !r.thorough && !slices.ContainsFunc(r.live.Mappings(), func(m process.Mapping) bool { return r.isWanted(m.Path) }) {
		return nil
	}
	r.arenas, _ = readArenas(r.live.Target, nil) // outside the pause; it reports any fault
	r.frozen = ptrace.CheckThawed(r.live.PID)
	r.pause, err = inject.Do(r.live, r.helper, patience, r.remove)
	return err
}

func (r *removal) isWanted(path string) bool { return arena.Owns(path) && r.wanted(path) }

func (r *removal) remove(h *inject.Halt) (err error) {
	if err := r.live.Refresh(); err != nil {
		return err
	}
	if r.arenas, err = readArenas(r.live.Target, r.arenas); err != nil {
		return err
	}
	r.arenas = slices.DeleteFunc(r.arenas, func(a mapped) bool { return !r.wanted(a.trace) })
	interruptions := h.Interruptions()
	if err := r.restore(h, interruptions); err != nil {
		return err
	}
	if err := r.evacuate(h, interruptions); err != nil {
		return err
	}
	if r.frozen != nil {
		return r.frozen
	}
	calls := r.unmapCalls()
	if r.thorough {
		if _, err := h.RemoveStub(); err != nil {
			return err
		}
		calls = append(calls, r.closeCalls(h)...)
	}
	_, err = h.Call(calls...)
	return err
}

// restore puts the original bytes back. A thread at a hop takes it first.
func (r *removal) restore(h *inject.Halt, interruptions []inject.Interruption) error {
	var all, present, lost []arena.Patch
	for _, a := range r.arenas {
		all = append(all, a.Patches...)
	}
	var hops []arena.Move
	code := readText(h, all)
	for _, p := range all {
		switch {
		case code.isPatched(p):
			if present = append(present, p); p.Hop {
				hops = append(hops, arena.Move{From: p.Addr, To: p.Target()})
			}
		default:
			lost = append(lost, p)
		}
	}
	if err := redirect(h, interruptions, hops); err != nil {
		return err
	}
	err := code.apply(present, true)
	if err == nil && !r.restored {
		r.restored, r.lost = true, lost
	}
	return err
}

// evacuate takes every thread out of the trampolines, to the same place in the original code.
func (r *removal) evacuate(h *inject.Halt, interruptions []inject.Interruption) error {
	for i, t := range h.Threads {
		a := arenaAt(r.arenas, t.PC)
		if a == nil {
			continue
		}
		way, err := a.Leave(t.PC, t.SP, r.live.NewCache())
		if err != nil {
			return fmt.Errorf("thread %d: %w", t.TID, err)
		}
		if t.State == ptrace.Stopped { // otherwise Move says why not
			a.Restore(way, t.Regs)
		}
		if err := h.Move(&h.Threads[i], way.PC); err != nil {
			return err
		}
	}
	// A signal frame may be a dead one, partly reused, so nothing but its PC is
	// ever changed. If that is not enough, the handler has to return.
	for _, i := range interruptions {
		a := arenaAt(r.arenas, i.PC)
		if a == nil {
			continue
		}
		pc, ok := a.Original(i.PC)
		if !ok {
			return inject.Busy(fmt.Errorf("a signal handler of process %d has yet to return into a trampoline", r.live.PID))
		}
		h.Redirect(i, pc)
	}
	return nil
}

func (r *removal) unmapCalls() (calls []inject.Call) {
	var previous process.Mapping
	page := uint64(os.Getpagesize())
	for _, m := range r.live.Mappings() {
		if !r.isWanted(m.Path) {
			continue
		}
		r.traces[m.Path] = true
		// The gate has no name. It is the page between two pieces of the counters.
		afterGate := m.Offset == 2*page && m.Start == previous.End+process.Addr(page)
		if m.Path == previous.Path && (m.Start == previous.End || afterGate) {
			last := &calls[len(calls)-1]
			last.Args[1] = uint64(m.End) - last.Args[0]
		} else {
			calls = append(calls, call(unix.SYS_MUNMAP, uint64(m.Start), m.Size()))
		}
		previous = m
	}
	return calls
}

func (r *removal) closeCalls(h *inject.Halt) (calls []inject.Call) {
	entries, _ := os.ReadDir(h.Path("fd"))
	for _, entry := range entries {
		link, _ := os.Readlink(h.Path("fd/" + entry.Name()))
		fd, err := strconv.ParseUint(entry.Name(), 10, 32)
		if path := strings.TrimSuffix(link, " (deleted)"); err == nil && r.isWanted(path) {
			r.traces[path], calls = true, append(calls, call(unix.SYS_CLOSE, fd))
		}
	}
	return calls
}

// removeFromForks takes a trace out of the processes that have inherited it. They may be orphans by now, so all are looked at.
func removeFromForks(path string, parent int) (err error) {
	done := map[int]bool{parent: true}
	// A fork can fork again while this runs.
	for found, rounds := true, 4; found && rounds > 0; rounds-- {
		all, _ := process.List()
		found = false
		for _, p := range all {
			if done[p.PID] {
				continue
			}
			done[p.PID] = true
			if maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.PID)); strings.Contains(string(maps), path) {
				found, err = true, cmp.Or(err, removeFromFork(path, p.PID))
			}
		}
	}
	return err
}

func removeFromFork(path string, pid int) error {
	live, err := process.OpenLive(pid)
	if err != nil {
		return nil //nolint:nilerr // its mappings were readable a moment ago, so it has exited
	}
	defer live.Close()
	helper := new(ptrace.Helper)
	defer helper.Close()
	r := &removal{live: live, helper: helper, wanted: func(p string) bool { return p == path }}
	if err := r.run(); err != nil && live.Refresh() == nil {
		return advice.Errorf("the forked process %d keeps its probes, which do nothing there (%v removes them): %w", pid, advice.Clean, err)
	}
	return nil
}
