package report

import (
	"cmp"
	"encoding/binary"
	"io"

	"github.com/sonde-tools/sonde/internal/format/pprof"
	"github.com/sonde-tools/sonde/profile"
)

// ProfilePprof writes pprof's compressed protocol buffer, with every name in it.
func ProfilePprof(w io.Writer, p *profile.Profile, view ProfileView) error {
	clock := pprof.ValueType{Type: clockOf(p), Unit: "nanoseconds"}
	b := pprofBuilder{
		Profile: &pprof.Profile{
			SampleType: []pprof.ValueType{{Type: "samples", Unit: "count"}, clock},
			PeriodType: clock, Period: int64(p.Period),
			TimeNanos: p.Start.UnixNano(), DurationNanos: int64(p.Duration),
			Comments: []string{view.command(p), ProfileSummary(p)},
		},
		frames: map[*profile.Frame]uint32{}, functions: map[[2]string]*pprof.Function{},
		locations: map[string]*pprof.Location{}, mappings: map[string]*pprof.Mapping{},
	}
	for _, warning := range p.Warnings {
		b.Comments = append(b.Comments, Safe(warning))
	}
	// pprof takes the first mapping for the program's.
	b.mapping(p.Exe)
	for _, stack := range p.Stacks {
		sample := pprof.Sample{
			Value: []int64{int64(stack.Count), int64(stack.Count) * int64(p.Period)},
			Label: []pprof.Label{{Key: "thread", Str: Safe(stack.Thread.Name)}},
		}
		if t := stack.Thread; t.TID != 0 {
			sample.Label = append(sample.Label, pprof.Label{Key: "pid", Num: int64(t.PID)}, pprof.Label{Key: "tid", Num: int64(t.TID)})
		}
		// A location is one real frame, with the calls inlined into it.
		first := 0
		for i, frame := range stack.Frames {
			if !frame.Inlined || i == len(stack.Frames)-1 {
				sample.Location, first = append(sample.Location, b.location(stack.Frames[first:i+1])), i+1
			}
		}
		b.Sample = append(b.Sample, sample)
	}
	return b.Write(w)
}

type pprofBuilder struct {
	*pprof.Profile
	frames    map[*profile.Frame]uint32
	functions map[[2]string]*pprof.Function
	locations map[string]*pprof.Location // by the numbers of their frames
	mappings  map[string]*pprof.Mapping
	key       []byte
}

func (b *pprofBuilder) location(frames []*profile.Frame) *pprof.Location {
	b.key = b.key[:0]
	for _, frame := range frames {
		if b.frames[frame] == 0 {
			b.frames[frame] = uint32(len(b.frames)) + 1
		}
		b.key = binary.LittleEndian.AppendUint32(b.key, b.frames[frame])
	}
	if known := b.locations[string(b.key)]; known != nil {
		return known
	}
	where := frames[0].Module
	if where == "" {
		where = "[" + cmp.Or(frames[0].Runtime, "unknown") + "]"
	}
	location := &pprof.Location{ID: uint64(len(b.Location) + 1), Mapping: b.mapping(where)}
	for _, frame := range frames {
		location.Line = append(location.Line, pprof.Line{Function: b.function(frame), Line: int64(frame.Line)})
	}
	b.locations[string(b.key)], b.Location = location, append(b.Location, location)
	return location
}

func (b *pprofBuilder) function(frame *profile.Frame) *pprof.Function {
	key := [2]string{frame.Function, frame.File}
	if b.functions[key] == nil {
		// With no system name, pprof does not try to demangle the name again.
		b.functions[key] = &pprof.Function{ID: uint64(len(b.Function) + 1), Name: Safe(frame.Function), Filename: Safe(frame.File)}
		b.Function = append(b.Function, b.functions[key])
	}
	return b.functions[key]
}

func (b *pprofBuilder) mapping(file string) *pprof.Mapping {
	if b.mappings[file] == nil {
		b.mappings[file] = &pprof.Mapping{ID: uint64(len(b.Mapping) + 1), File: Safe(file)}
		b.Mapping = append(b.Mapping, b.mappings[file])
	}
	return b.mappings[file]
}
