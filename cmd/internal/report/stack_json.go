package report

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/secret"
	"github.com/sonde-tools/sonde/stack"
)

// A dump can hold a million frames at a few dozen places. So each place is
// encoded once, and the document is put together from such pieces.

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
	dst = append(threadHead(dst, t, e.secrets).key("frames"), '[')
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
			dst = object(append(dst, `,"sp":`...)).hex(uint64(f.SP))
		}
		if f.HasFP {
			dst = object(append(dst, `,"fp":`...)).hex(uint64(f.FP))
		}
		if len(f.Holds) > 0 {
			dst = object(dst).holds(f.Holds)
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
		buffer = append(bytes.TrimSuffix(appendJSON(buffer, head), []byte("}")), `,"threads":[`...)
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
