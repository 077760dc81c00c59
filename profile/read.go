package profile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/compressed"
	"github.com/sonde-tools/sonde/internal/format/pprof"
)

// Limits on a stored profile: its bytes once unpacked, the frames of all its stacks, and its samples.
const (
	maxStoredBytes  = 256 << 20
	maxStoredFrames = 1 << 26
	maxSamples      = 1 << 53
)

// ErrNotProfile is wrapped by the error for a file that is neither pprof nor folded stacks.
var ErrNotProfile = errors.New("it is neither pprof nor folded stacks")

// Read decodes a profile of time, as pprof or folded stacks, compressed or not. If the
// file counts samples and does not say how often they were taken, rate does; 0 means DefaultRate.
func Read(r io.Reader, rate int) (*Profile, error) {
	in := bufio.NewReader(r)
	r = in
	if head, _ := in.Peek(16); compressed.Is(head) {
		unpacked, err := compressed.NewReader(in)
		if err != nil {
			return nil, err
		}
		defer unpacked.Close()
		r = unpacked
	}
	data, err := io.ReadAll(io.LimitReader(r, maxStoredBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("it is cut short or damaged: %w", err)
	case len(data) > maxStoredBytes:
		return nil, fmt.Errorf("it is over the limit of %d MiB for a profile", maxStoredBytes>>20)
	}
	var p *Profile
	switch stored, problem := pprof.Parse(data); {
	case problem == nil:
		p, err = fromPprof(stored)
	case errors.Is(problem, pprof.ErrNotPprof):
		p, err = fromFolded(data)
	default:
		err = fmt.Errorf("it is damaged: %w", problem)
	}
	if err != nil {
		return nil, err
	}
	if p.Method = Stored; p.Period == 0 {
		rate = cmp.Or(rate, DefaultRate)
		p.Period = time.Second / time.Duration(rate)
		p.Warnings = append(p.Warnings, fmt.Sprintf("the file has no times, so a sample counts as 1/%d s; %v sets that", rate, advice.Rate))
	}
	for _, stack := range p.Stacks {
		if stack.Count > min(maxSamples, int(1<<62/p.Period))-p.Samples {
			return nil, errors.New("its samples add up to more than a century")
		}
		if p.Samples += stack.Count; stack.Frames[len(stack.Frames)-1].Function == truncatedMark {
			p.Truncated += stack.Count
		}
	}
	slices.SortStableFunc(p.Stacks, func(a, b Stack) int { return cmp.Compare(b.Count, a.Count) })
	return p, nil
}

func fromFolded(data []byte) (*Profile, error) {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // no decoder here fails
	p, frames, number := new(Profile), map[string]*Frame{}, 0
	total := 0
	for line := range bytes.Lines(data) {
		if number, line = number+1, bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		space := bytes.LastIndexAny(line, " \t")
		count, err := strconv.ParseUint(string(line[space+1:]), 10, 62)
		switch {
		case (space < 0 || err != nil) && total == 0:
			return nil, ErrNotProfile
		case space < 0 || err != nil:
			return nil, fmt.Errorf("line %d does not end with a count, as in \"main;work 12\"", number)
		}
		depth := bytes.Count(line[:space], []byte(";")) + 1
		if total += depth; total > maxStoredFrames {
			return nil, errTooManyFrames
		}
		stack := Stack{Frames: make([]*Frame, depth), Count: int(count)}
		for name := range bytes.SplitSeq(bytes.TrimSpace(line[:space]), []byte(";")) {
			frame := frames[string(name)]
			if frame == nil {
				frame = &Frame{Function: cmp.Or(string(name), "[unknown]")}
				frames[string(name)] = frame
			}
			depth--
			stack.Frames[depth] = frame
		}
		if count > 0 {
			p.Stacks = append(p.Stacks, stack)
		}
	}
	if total == 0 {
		return nil, fmt.Errorf("%w: it is empty", ErrNotProfile)
	}
	return p, nil
}

var errTooManyFrames = fmt.Errorf("its stacks are over the limit of %d frames in all", maxStoredFrames)

// unitOf returns how long a pprof unit is, or 0 if it is not of time.
func unitOf(t pprof.ValueType) time.Duration {
	return map[string]time.Duration{
		"nanoseconds": 1, "ns": 1, "microseconds": time.Microsecond, "us": time.Microsecond,
		"milliseconds": time.Millisecond, "ms": time.Millisecond, "seconds": time.Second, "s": time.Second,
	}[strings.ToLower(t.Unit)]
}

// timeColumn finds the values that stand for time. So many of them make one sample, which lasts period, if that is known.
func timeColumn(stored *pprof.Profile) (column int, perSample int64, period time.Duration, err error) {
	column = slices.IndexFunc(stored.SampleType, func(t pprof.ValueType) bool { return unitOf(t) != 0 })
	if column < 0 {
		if column = slices.IndexFunc(stored.SampleType, func(t pprof.ValueType) bool { return t.Type == "samples" }); column < 0 {
			return 0, 0, 0, fmt.Errorf("it counts %q, and not time", stored.SampleType[len(stored.SampleType)-1].Type)
		}
		perSample, period = 1, time.Duration(stored.Period)*unitOf(stored.PeriodType)
	} else {
		// The largest step that all values are made of: the period, if they were sampled.
		unit := unitOf(stored.SampleType[column])
		if unitOf(stored.PeriodType) == unit {
			perSample = max(stored.Period, 0)
		}
		for _, sample := range stored.Sample {
			for value := sample.Value[column]; value > 0; {
				perSample, value = value, perSample%value
			}
		}
		perSample = max(perSample, 1)
		period = time.Duration(perSample) * unit
	}
	if period < 0 {
		err = errors.New("its period is negative or too long")
	}
	return column, perSample, period, err
}

func fromPprof(stored *pprof.Profile) (*Profile, error) {
	column, perSample, period, err := timeColumn(stored)
	if err != nil {
		return nil, err
	}
	kind := stored.SampleType[column].Type
	p := &Profile{
		Start: time.Unix(0, stored.TimeNanos), Duration: time.Duration(stored.DurationNanos), Period: period,
		Wall: kind != "cpu" && kind != "samples", Stacks: make([]Stack, 0, len(stored.Sample)),
	}
	if len(stored.Mapping) > 0 && stored.Mapping[0].File != "" {
		p.Exe = stored.Mapping[0].File
		p.Command = []string{p.Exe}
	}
	locations, frames, total := make(map[*pprof.Location][]*Frame, len(stored.Location)), map[Frame]*Frame{}, 0
	for _, location := range stored.Location {
		for _, frame := range framesAt(location) {
			if frames[frame] == nil {
				frames[frame] = &frame
			}
			locations[location] = append(locations[location], frames[frame])
		}
	}
	nowhere := []*Frame{{Function: truncatedMark}}
	for _, sample := range stored.Sample {
		if sample.Value[column] < 0 {
			return nil, errors.New("it has negative times, as a difference of two profiles does: compare those two instead")
		}
		stack := Stack{Thread: threadOf(sample), Count: int(sample.Value[column] / perSample), Frames: make([]*Frame, 0, len(sample.Location))}
		for _, location := range sample.Location {
			if total += len(locations[location]); total > maxStoredFrames {
				return nil, errTooManyFrames
			}
			stack.Frames = append(stack.Frames, locations[location]...)
		}
		if len(stack.Frames) == 0 {
			stack.Frames = nowhere
		}
		if stack.Count > 0 {
			p.Stacks, p.PID = append(p.Stacks, stack), cmp.Or(p.PID, stack.Thread.PID)
		}
	}
	return p, nil
}

func threadOf(sample pprof.Sample) (t Thread) {
	for _, label := range slices.Backward(sample.Label) {
		switch label.Key {
		case "thread":
			t.Name = label.Str
		case "pid":
			t.PID = int(label.Num)
		case "tid":
			t.TID = int(label.Num)
		}
	}
	if t.PID == 0 || t.TID == 0 {
		t.PID, t.TID = 0, 0
	}
	return t
}

// framesAt returns a location's frames, the innermost first. sonde writes code that is in no file as mapped from "[RUNTIME]".
func framesAt(location *pprof.Location) (frames []Frame) {
	place := Frame{Function: fmt.Sprintf("%#x", location.Address), Runtime: "native"}
	if m := location.Mapping; m != nil && m.Start == 0 && strings.HasPrefix(m.File, "[") && m.File != "[vdso]" {
		place.Runtime = strings.TrimPrefix(strings.Trim(m.File, "[]"), "unknown")
	} else if m != nil {
		place.Module = m.File
	}
	for i, line := range location.Line {
		frame := place
		frame.Function, frame.File = cmp.Or(line.Function.Name, line.Function.SystemName, place.Function), line.Function.Filename
		frame.Line, frame.Inlined = int(line.Line), i < len(location.Line)-1
		if strings.HasSuffix(frame.File, ".go") {
			frame.Runtime = "go"
		}
		frames = append(frames, frame)
	}
	if frames == nil {
		return []Frame{place}
	}
	return frames
}
