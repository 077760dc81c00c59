package report

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A dump can hold a million frames at a few dozen places. So each place is
// encoded once, and the document is put together from such pieces.

type lockJSON struct {
	Lock      Hex      `json:"lock,omitempty"`
	Class     string   `json:"class,omitempty"`
	Owner     int      `json:"owner,omitempty"`
	OwnerName string   `json:"owner_name,omitempty"`
	OwnerID   stack.ID `json:"owner_id,omitempty"`
	OwnerPID  int      `json:"owner_pid,omitempty"`
	Name      string   `json:"name,omitempty"`
	FD        *int     `json:"fd,omitempty"`
	Path      string   `json:"path,omitempty"`
	Peer      string   `json:"peer,omitempty"`
	Detail    string   `json:"detail,omitempty"`
	Timed     bool     `json:"timed,omitempty"`
}

func locksJSON(locks ...stack.Lock) (out []lockJSON) {
	for _, l := range locks {
		out = append(out, lockOf(&l))
	}
	return out
}

func lockOf(l *stack.Lock) lockJSON {
	lock := lockJSON{Hex(l.Addr), l.Class, l.Owner, l.OwnerName, l.OwnerID, l.OwnerPID, l.Name, nil, l.Path, l.Peer, cmp.Or(l.Detail, l.State), l.Timed}
	if l.HasFD {
		lock.FD = new(l.FD)
	}
	return lock
}

type findingJSON struct {
	Kind    stack.FindingKind `json:"kind"`
	Threads []stack.ID        `json:"threads"`
	Owner   stack.ID          `json:"owner,omitempty"`
	Text    string            `json:"text"`
}

func findingsJSON(findings []stack.Finding, secrets secret.Policy) []findingJSON {
	out := make([]findingJSON, len(findings))
	for i, f := range findings {
		lines := append([]string{f.Text}, f.Details...)
		for j, line := range lines {
			lines[j] = secrets.Text(line)
		}
		out[i] = findingJSON{f.Kind, append([]stack.ID{}, f.Threads...), f.Owner, strings.Join(lines, "\n")}
	}
	return out
}

type signalJSON struct {
	Name    string `json:"name"`
	Number  int    `json:"number"`
	Cause   string `json:"cause,omitempty"`
	Address *Hex   `json:"address,omitempty"`
}

type creatorJSON struct {
	Function string `json:"function,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
}

type taskJSON struct {
	Kind      string            `json:"kind"`
	ID        uint64            `json:"id"`
	Parent    uint64            `json:"parent,omitempty"`
	CreatedBy creatorJSON       `json:"created_by,omitzero"`
	Labels    map[string]string `json:"labels,omitempty"`
	AwaitedBy []stack.ID        `json:"awaited_by,omitempty"`
}

func taskOf(task *stack.Task, secrets secret.Policy) taskJSON {
	out := taskJSON{Kind: task.Kind, ID: task.ID, Parent: task.Parent, AwaitedBy: task.AwaitedBy}
	if f := task.CreatedBy; f != nil {
		out.CreatedBy = creatorJSON{f.Function, f.File, f.Line}
	}
	if len(task.Labels) > 0 {
		out.Labels = map[string]string{}
	}
	for _, label := range task.Labels {
		out.Labels[label.Key] = labelValue(label, secrets)
	}
	return out
}

type threadJSON struct {
	ID           stack.ID       `json:"id"`
	TID          int            `json:"tid,omitempty"`
	NSTID        int            `json:"ns_tid,omitempty"`
	Name         string         `json:"name,omitempty"`
	State        process.State  `json:"state,omitempty"`
	ManagedState string         `json:"managed_state,omitempty"`
	Daemon       bool           `json:"daemon,omitempty"`
	Virtual      bool           `json:"virtual,omitempty"`
	Task         *taskJSON      `json:"task,omitempty"`
	CPU          float64        `json:"cpu_ms,omitempty"`
	Syscall      string         `json:"syscall,omitempty"`
	WaitChannel  string         `json:"wait_channel,omitempty"`
	Signal       *signalJSON    `json:"signal,omitempty"`
	Exception    string         `json:"exception,omitempty"`
	WaitingOn    *lockJSON      `json:"waiting_on,omitempty"`
	Holds        []lockJSON     `json:"holds,omitempty"`
	Unmoved      bool           `json:"unmoved,omitempty"`
	Progress     stack.Progress `json:"progress,omitempty"`
	CPUSince     float64        `json:"cpu_since_ms,omitempty"`
	Truncated    string         `json:"truncated,omitempty"`
}

type pointJSON struct {
	Function string `json:"function"`
	At       string `json:"at"`
}

// placeJSON is what the frames at one place share.
type placeJSON struct {
	Kind         string    `json:"kind"`
	Runtime      string    `json:"runtime"`
	PC           Hex       `json:"pc,omitempty"`
	Function     string    `json:"function,omitempty"`
	Signature    string    `json:"signature,omitempty"`
	Module       string    `json:"module,omitempty"`
	ModuleOffset Hex       `json:"module_offset,omitempty"`
	File         string    `json:"file,omitempty"`
	Line         int       `json:"line,omitempty"`
	Tier         string    `json:"tier,omitempty"`
	Inlined      bool      `json:"inlined,omitempty"`
	Plumbing     bool      `json:"plumbing,omitempty"`
	Synthesized  bool      `json:"synthesized,omitempty"`
	Point        pointJSON `json:"point,omitzero"`
	FoundBy      string    `json:"found_by,omitempty"`
	Note         string    `json:"note,omitempty"`
}

// placeOf is a frame without what differs between threads that have the same stack.
func placeOf(f *stack.Frame) placeJSON {
	p := placeJSON{
		Kind: f.Kind.String(), Runtime: f.Runtime, PC: Hex(f.PC.Addr()), Function: f.Function, Signature: f.Signature,
		File: f.File, Line: f.Line, Tier: f.Tier, Inlined: f.Inlined, Plumbing: f.Plumbing, Synthesized: f.Synthesized, FoundBy: f.FoundBy, Note: f.Note,
	}
	if f.Module != nil {
		p.Module, p.ModuleOffset = f.Module.Path, Hex(f.PC.Addr()-f.Module.Bias)
	}
	if f.Point != nil {
		p.Point = pointJSON(*f.Point)
	}
	return p
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e3 }

// appendJSON appends a value that cannot fail to encode.
func appendJSON(dst []byte, value any) []byte {
	buffer := bytes.NewBuffer(dst)
	_ = JSON(buffer, value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}

// appendOpen appends an object without its closing brace, ready for one more key.
func appendOpen(dst []byte, object any) []byte {
	dst = bytes.TrimSuffix(appendJSON(dst, object), []byte("}"))
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return dst
}

// A placeCache has what the frames at each place have in common, encoded but for the closing brace.
type placeCache struct {
	all map[placeJSON][]byte
	// recent saves most of the hashing.
	recent [251]struct {
		frame   *stack.Frame
		encoded []byte
	}
}

func newPlaceCache() *placeCache { return &placeCache{all: map[placeJSON][]byte{}} }

func (c *placeCache) of(f *stack.Frame) []byte {
	recent := &c.recent[(uint64(f.PC.Addr())+uint64(f.Line))%uint64(len(c.recent))]
	if recent.frame == f {
		return recent.encoded
	}
	if place := placeOf(f); recent.frame == nil || placeOf(recent.frame) != place {
		if recent.encoded = c.all[place]; recent.encoded == nil {
			recent.encoded = bytes.TrimSuffix(appendJSON(nil, place), []byte("}"))
			c.all[place] = recent.encoded
		}
	}
	recent.frame = f
	return recent.encoded
}

type threadEncoder struct {
	places *placeCache
	// shared has the frames of tasks, many of which have the same slice.
	shared  map[frameSlice][]byte
	secrets secret.Policy
	// w, if set, takes what has gathered from time to time, so that a deep stack is never there whole.
	w   io.Writer
	err error

	// These are used again for each thread, or the garbage of 100,000 would outweigh them.
	head threadJSON
	task taskJSON
	lock lockJSON
}

func (e *threadEncoder) drain(gathered []byte) []byte {
	if e.w == nil {
		return gathered
	}
	if e.err == nil {
		_, e.err = e.w.Write(gathered)
	}
	return gathered[:0]
}

func (e *threadEncoder) append(dst []byte, t *stack.Thread) []byte {
	head := &e.head
	*head = threadJSON{
		ID: t.ID, TID: t.TID, Name: t.Name, State: t.State, ManagedState: t.ManagedState, Daemon: t.Daemon, Virtual: t.Virtual,
		CPU: milliseconds(t.CPU), WaitChannel: t.WaitChannel, Exception: e.secrets.Text(t.Exception), Holds: locksJSON(t.Holds...),
		Unmoved: t.Unmoved, Progress: t.Progress, CPUSince: milliseconds(t.CPUSince), Truncated: t.Truncated,
	}
	if t.NSTID != t.TID {
		head.NSTID = t.NSTID
	}
	if t.Syscall != nil {
		head.Syscall = t.Syscall.Name
	}
	if t.WaitingOn != nil {
		e.lock, head.WaitingOn = lockOf(t.WaitingOn), &e.lock
	}
	if t.Task != nil {
		e.task, head.Task = taskOf(t.Task, e.secrets), &e.task
	}
	if s := t.Signal; s != nil {
		if head.Signal = (&signalJSON{Name: s.Name, Number: s.Number, Cause: s.Cause}); s.Fault {
			head.Signal.Address = new(Hex(s.Addr))
		}
	}
	dst = append(appendOpen(dst, head), `"frames":[`...)
	// Keeping all would take as much memory again as the distinct stacks do.
	const deepest, most = 64, 4096
	key := sliceOf(t.Frames)
	switch encoded, known := e.shared[key]; {
	case known:
		dst = append(dst, encoded...)
	case t.Task != nil && len(t.Frames) <= deepest && e.shared != nil && len(e.shared) < most && framesSayAll(t):
		e.shared[key] = (&threadEncoder{places: e.places}).appendFrames(nil, t)
		dst = append(dst, e.shared[key]...)
	default:
		dst = e.appendFrames(dst, t)
	}
	return e.drainIfFull(append(dst, "]}"...))
}

func (e *threadEncoder) drainIfFull(gathered []byte) []byte {
	const enough = 1 << 16
	if len(gathered) > enough {
		return e.drain(gathered)
	}
	return gathered
}

// framesSayAll reports whether a thread's Frames are its very Calls, so that it has no SPs or locks apart from them.
func framesSayAll(t *stack.Thread) bool {
	for call := range t.Calls() {
		return call.Frame == &t.Frames[0]
	}
	return true
}

func (e *threadEncoder) appendFrames(dst []byte, t *stack.Thread) []byte {
	comma := ""
	for f := range t.Calls() {
		dst, comma = append(append(dst, comma...), e.places.of(f.Frame)...), ","
		if f.PC == stack.Exact(0) { // a call through a null pointer
			dst = append(dst, `,"pc":"0x0"`...)
		}
		if f.SP != 0 {
			dst = append(strconv.AppendUint(append(dst, `,"sp":"0x`...), uint64(f.SP), 16), '"')
		}
		if f.HasFP {
			dst = append(strconv.AppendUint(append(dst, `,"fp":"0x`...), uint64(f.FP), 16), '"')
		}
		if len(f.Holds) > 0 {
			dst = appendJSON(append(dst, `,"holds":`...), locksJSON(f.Holds...))
		}
		if f.Scope != nil {
			dst = appendVars(dst, f.Scope)
		}
		dst = e.drainIfFull(append(dst, '}'))
	}
	return dst
}

// threadsJSON encodes threads as sonde stack does, for another document to hold.
func threadsJSON(threads []*stack.Thread) []json.RawMessage {
	encoder := threadEncoder{places: newPlaceCache()}
	out := make([]json.RawMessage, len(threads))
	for i, t := range threads {
		out[i] = encoder.append(nil, t)
	}
	return out
}

// StacksJSON writes dumps as one document.
func StacksJSON(w io.Writer, dumps []*stack.Dump, view StackView) error {
	secrets := view.Secrets
	type moduleJSON struct {
		Path    string `json:"path"`
		BuildID string `json:"build_id,omitempty"`
		Start   Hex    `json:"start"`
		End     Hex    `json:"end"`
	}
	type processJSON struct {
		PID       int           `json:"pid"`
		Command   []string      `json:"command"`
		Arch      string        `json:"arch"`
		Core      string        `json:"core,omitempty"`
		Pause     float64       `json:"pause_ms"`
		Looks     int           `json:"looks"`
		Queued    *int          `json:"queued_work_items,omitempty"`
		Findings  []findingJSON `json:"findings"`
		Modules   []moduleJSON  `json:"modules"`
		Deadlocks [][]int       `json:"deadlocks"`
		Warnings  []string      `json:"warnings"`
	}
	encoder := threadEncoder{places: newPlaceCache(), shared: map[frameSlice][]byte{}, secrets: secrets, w: w}
	buffer := []byte(`{"schema":` + strconv.Itoa(Schema) + `,"processes":[`)
	for i, d := range dumps {
		head := processJSON{
			PID: d.Target.PID, Command: secrets.In(d.Target.Dirs()).Args(d.Target.Command), Arch: d.Target.Arch.Name, Core: d.Target.Core,
			Pause: milliseconds(d.Pause), Looks: d.Looks, Queued: d.QueuedWork, Findings: findingsJSON(d.Findings, secrets), Modules: []moduleJSON{},
			Deadlocks: append([][]int{}, d.Deadlocks...), Warnings: append([]string{}, d.Warnings...),
		}
		for _, m := range d.Target.Modules() {
			head.Modules = append(head.Modules, moduleJSON{m.Path, hex.EncodeToString(m.BuildID), Hex(m.Start), Hex(m.End)})
		}
		if i > 0 {
			buffer = append(buffer, ',')
		}
		buffer = append(appendOpen(buffer, head), `"threads":[`...)
		for j, t := range view.Select.of(d) {
			if j > 0 {
				buffer = append(buffer, ',')
			}
			buffer = encoder.append(buffer, t)
		}
		buffer = append(buffer, "]}"...)
	}
	encoder.drain(append(buffer, "]}\n"...))
	return encoder.err
}
