package pprof

import (
	"compress/gzip"
	"encoding/binary"
	"io"
)

// A message is an encoded one.
type message []byte

func (m message) number(field int, n uint64) message {
	if n == 0 {
		return m
	}
	return binary.AppendUvarint(append(m, byte(field<<3|wireVarint)), n)
}

func (m message) bytes(field int, data []byte) message {
	return append(binary.AppendUvarint(append(m, byte(field<<3|wireBytes)), uint64(len(data))), data...)
}

// An encoder gathers a profile's table of strings.
type encoder struct {
	indexes map[string]uint64
	table   message
}

func (e *encoder) index(text string) uint64 {
	index, known := e.indexes[text]
	if !known {
		index = uint64(len(e.indexes))
		e.indexes[text], e.table = index, e.table.bytes(profileString, []byte(text))
	}
	return index
}

func (e *encoder) valueType(t ValueType) message {
	return message{}.number(valueTypeType, e.index(t.Type)).number(valueTypeUnit, e.index(t.Unit))
}

// Write writes the profile, compressed with gzip.
func (p *Profile) Write(w io.Writer) error {
	e := &encoder{indexes: map[string]uint64{}}
	e.index("") // which must be first
	var out, m, inner message
	for _, t := range p.SampleType {
		out = out.bytes(profileSampleType, e.valueType(t))
	}
	for _, s := range p.Sample {
		inner = inner[:0]
		for _, l := range s.Location {
			inner = binary.AppendUvarint(inner, l.ID)
		}
		m, inner = m[:0].bytes(sampleLocation, inner), inner[:0]
		for _, value := range s.Value {
			inner = binary.AppendUvarint(inner, uint64(value))
		}
		m = m.bytes(sampleValue, inner)
		for _, l := range s.Label {
			inner = inner[:0].number(labelKey, e.index(l.Key)).number(labelStr, e.index(l.Str)).number(labelNum, uint64(l.Num))
			m = m.bytes(sampleLabel, inner)
		}
		out = out.bytes(profileSample, m)
	}
	for _, mapping := range p.Mapping {
		m = m[:0].number(mappingID, mapping.ID).number(mappingStart, mapping.Start).number(mappingFile, e.index(mapping.File))
		for field := mappingHasFunctions; field <= mappingHasInlineFrames; field++ {
			m = m.number(field, 1)
		}
		out = out.bytes(profileMapping, m)
	}
	for _, l := range p.Location {
		m = m[:0].number(locationID, l.ID).number(locationAddress, l.Address)
		if l.Mapping != nil {
			m = m.number(locationMapping, l.Mapping.ID)
		}
		for _, line := range l.Line {
			inner = inner[:0].number(lineFunction, line.Function.ID).number(lineLine, uint64(line.Line))
			m = m.bytes(locationLine, inner)
		}
		out = out.bytes(profileLocation, m)
	}
	for _, f := range p.Function {
		m = m[:0].number(functionID, f.ID).number(functionName, e.index(f.Name))
		m = m.number(functionSystemName, e.index(f.SystemName)).number(functionSource, e.index(f.Filename))
		out = out.bytes(profileFunction, m)
	}
	out = out.number(profileTime, uint64(p.TimeNanos)).number(profileDuration, uint64(p.DurationNanos))
	out = out.bytes(profilePeriodType, e.valueType(p.PeriodType)).number(profilePeriod, uint64(p.Period))
	for _, comment := range p.Comments {
		out = out.number(profileComment, e.index(comment))
	}
	compressed := gzip.NewWriter(w)
	if _, err := compressed.Write(append(out, e.table...)); err != nil {
		return err
	}
	return compressed.Close()
}
