package report

import (
	"cmp"
	"encoding/binary"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/sonde-tools/sonde/profile"
)

// The numbers of the fields in pprof's profile.proto, a line for each message.
// Package pprof/profile would know them, but it compiles regexps whenever sonde starts.
const (
	pprofSampleType, pprofSample, pprofMapping, pprofLocation, pprofFunction, pprofStrings = 1, 2, 3, 4, 5, 6
	pprofTime, pprofDuration, pprofPeriodType, pprofPeriod, pprofComment                   = 9, 10, 11, 12, 13

	valueType, valueUnit                                  = 1, 2
	sampleLocations, sampleValues, sampleLabel            = 1, 2, 3
	labelKey, labelText, labelNumber                      = 1, 2, 3
	mappingID, mappingFile                                = 1, 5
	hasFunctions, hasFiles, hasLines, hasInlineFrames     = 7, 8, 9, 10
	locationID, locationMapping, locationLine             = 1, 2, 4
	lineFunction, lineNumber                              = 1, 2
	pprofFunctionID, pprofFunctionName, pprofFunctionFile = 1, 2, 4
)

// A message is an encoded protocol buffer. Each method appends a field.
type message []byte

func (m message) number(field, n uint64) message {
	return binary.AppendUvarint(binary.AppendUvarint(m, field<<3), n)
}

func (m message) bytes(field uint64, b []byte) message {
	const hasLength = 2
	return append(binary.AppendUvarint(binary.AppendUvarint(m, field<<3|hasLength), uint64(len(b))), b...)
}

// ProfilePprof writes pprof's compressed protocol buffer, with every name in it.
func ProfilePprof(w io.Writer, p *profile.Profile, view ProfileView) error {
	b := pprofBuilder{
		strings: map[string]uint64{}, frames: map[*profile.Frame]uint32{}, functions: map[[2]string]uint64{},
		locations: map[string]uint64{}, mappings: map[string]uint64{},
	}
	b.text("") // the table must start with it
	clock := b.valueType(clockOf(p), "nanoseconds")
	head := message{}.bytes(pprofSampleType, b.valueType("samples", "count")).bytes(pprofSampleType, clock).
		bytes(pprofPeriodType, clock).number(pprofPeriod, uint64(p.Period)).
		number(pprofTime, uint64(p.Start.UnixNano())).number(pprofDuration, uint64(p.Duration)).
		number(pprofComment, b.text(view.command(p))).number(pprofComment, b.text(ProfileSummary(p)))
	for _, warning := range p.Warnings {
		head = head.number(pprofComment, b.text(Safe(warning)))
	}
	b.mapping(p.Exe) // pprof takes the first mapping for the program's
	for i := range p.Stacks {
		b.add(pprofSample, b.sample(&p.Stacks[i], uint64(p.Period)))
	}
	compressed := gzip.NewWriter(w)
	_, err := compressed.Write(append(b.tables, head...))
	return cmp.Or(err, compressed.Close())
}

// A pprofBuilder adds each string, function, location and mapping on its first use, and remembers its number.
type pprofBuilder struct {
	tables    message
	strings   map[string]uint64
	frames    map[*profile.Frame]uint32
	functions map[[2]string]uint64
	locations map[string]uint64 // by the numbers of their frames
	mappings  map[string]uint64
	key       []byte
}

func (b *pprofBuilder) add(table uint64, entry []byte) { b.tables = b.tables.bytes(table, entry) }

func (b *pprofBuilder) text(s string) uint64 {
	index, known := b.strings[s]
	if !known {
		index = uint64(len(b.strings))
		b.strings[s] = index
		b.add(pprofStrings, []byte(s))
	}
	return index
}

func (b *pprofBuilder) valueType(typ, unit string) message {
	return message{}.number(valueType, b.text(typ)).number(valueUnit, b.text(unit))
}

func (b *pprofBuilder) sample(stack *profile.Stack, period uint64) message {
	// A location is one real frame, with the calls inlined into it.
	var locations []byte
	first := 0
	for i, frame := range stack.Frames {
		if !frame.Inlined || i == len(stack.Frames)-1 {
			locations, first = binary.AppendUvarint(locations, b.location(stack.Frames[first:i+1])), i+1
		}
	}
	count, t := uint64(stack.Count), stack.Thread
	label := func(key string) message { return message{}.number(labelKey, b.text(key)) }
	sample := message{}.bytes(sampleLocations, locations).number(sampleValues, count).number(sampleValues, count*period).
		bytes(sampleLabel, label("thread").number(labelText, b.text(Safe(t.Name))))
	if t.TID != 0 {
		sample = sample.bytes(sampleLabel, label("pid").number(labelNumber, uint64(t.PID))).
			bytes(sampleLabel, label("tid").number(labelNumber, uint64(t.TID)))
	}
	return sample
}

func (b *pprofBuilder) location(frames []*profile.Frame) uint64 {
	b.key = b.key[:0]
	for _, frame := range frames {
		if b.frames[frame] == 0 {
			b.frames[frame] = uint32(len(b.frames)) + 1
		}
		b.key = binary.LittleEndian.AppendUint32(b.key, b.frames[frame])
	}
	if id := b.locations[string(b.key)]; id != 0 {
		return id
	}
	id := uint64(len(b.locations) + 1)
	b.locations[string(b.key)] = id
	where := frames[0].Module
	if where == "" {
		where = "[" + cmp.Or(frames[0].Runtime, "unknown") + "]"
	}
	location := message{}.number(locationID, id).number(locationMapping, b.mapping(where))
	for _, frame := range frames {
		location = location.bytes(locationLine, message{}.number(lineFunction, b.function(frame)).number(lineNumber, uint64(frame.Line)))
	}
	b.add(pprofLocation, location)
	return id
}

func (b *pprofBuilder) function(frame *profile.Frame) uint64 {
	key := [2]string{frame.Function, frame.File}
	if b.functions[key] == 0 {
		b.functions[key] = uint64(len(b.functions) + 1)
		// With no system name, pprof does not try to demangle the name again.
		b.add(pprofFunction, message{}.number(pprofFunctionID, b.functions[key]).
			number(pprofFunctionName, b.text(Safe(frame.Function))).number(pprofFunctionFile, b.text(Safe(frame.File))))
	}
	return b.functions[key]
}

// mapping returns a mapping that is marked as symbolized, so that pprof does not look for its file.
func (b *pprofBuilder) mapping(file string) uint64 {
	if b.mappings[file] == 0 {
		b.mappings[file] = uint64(len(b.mappings) + 1)
		b.add(pprofMapping, message{}.number(mappingID, b.mappings[file]).number(mappingFile, b.text(Safe(file))).
			number(hasFunctions, 1).number(hasFiles, 1).number(hasLines, 1).number(hasInlineFrames, 1))
	}
	return b.mappings[file]
}
