package pprof

import (
	"compress/gzip"
	"io"

	"github.com/sonde-tools/sonde/internal/format/protobuf"
)

// An encoder gathers a profile's table of strings beside its other fields.
type encoder struct {
	protobuf.Encoder
	indexes map[string]uint64
	table   protobuf.Encoder
}

// text writes a string's index.
func (e *encoder) text(field byte, text string) {
	index, known := e.indexes[text]
	if !known {
		index = uint64(len(e.indexes))
		e.indexes[text] = index
		e.table.Text(profileString, text)
	}
	e.Number(field, index)
}

func (e *encoder) valueType(field byte, t ValueType) {
	defer e.End(e.Begin(field))
	e.text(valueTypeType, t.Type)
	e.text(valueTypeUnit, t.Unit)
}

func (e *encoder) sample(s *Sample) {
	defer e.End(e.Begin(profileSample))
	start := e.Begin(sampleLocation)
	for _, l := range s.Location {
		e.Element(l.ID)
	}
	e.End(start)
	start = e.Begin(sampleValue)
	for _, value := range s.Value {
		e.Element(uint64(value))
	}
	e.End(start)
	for _, l := range s.Label {
		start = e.Begin(sampleLabel)
		e.text(labelKey, l.Key)
		e.text(labelStr, l.Str)
		e.Number(labelNum, uint64(l.Num))
		e.End(start)
	}
}

func (e *encoder) mapping(m *Mapping) {
	defer e.End(e.Begin(profileMapping))
	e.Number(mappingID, m.ID)
	e.Number(mappingStart, m.Start)
	e.text(mappingFile, m.File)
	for field := byte(mappingHasFunctions); field <= mappingHasInlineFrames; field++ {
		e.Flag(field, true)
	}
}

func (e *encoder) location(l *Location) {
	defer e.End(e.Begin(profileLocation))
	e.Number(locationID, l.ID)
	e.Number(locationAddress, l.Address)
	if l.Mapping != nil {
		e.Number(locationMapping, l.Mapping.ID)
	}
	for _, line := range l.Line {
		start := e.Begin(locationLine)
		e.Number(lineFunction, line.Function.ID)
		e.Number(lineLine, uint64(line.Line))
		e.End(start)
	}
}

func (e *encoder) function(f *Function) {
	defer e.End(e.Begin(profileFunction))
	e.Number(functionID, f.ID)
	e.text(functionName, f.Name)
	e.text(functionSystemName, f.SystemName)
	e.text(functionSource, f.Filename)
}

// Write writes the profile, compressed with gzip.
func (p *Profile) Write(w io.Writer) error {
	e := &encoder{indexes: map[string]uint64{"": 0}}
	e.table.End(e.table.Begin(profileString)) // the empty string, which must be first
	for _, t := range p.SampleType {
		e.valueType(profileSampleType, t)
	}
	for i := range p.Sample {
		e.sample(&p.Sample[i])
	}
	for _, m := range p.Mapping {
		e.mapping(m)
	}
	for _, l := range p.Location {
		e.location(l)
	}
	for _, f := range p.Function {
		e.function(f)
	}
	e.Number(profileTime, uint64(p.TimeNanos))
	e.Number(profileDuration, uint64(p.DurationNanos))
	e.valueType(profilePeriodType, p.PeriodType)
	e.Number(profilePeriod, uint64(p.Period))
	for _, comment := range p.Comments {
		e.text(profileComment, comment)
	}
	compressed := gzip.NewWriter(w)
	if _, err := compressed.Write(append(e.Data, e.table.Data...)); err != nil {
		return err
	}
	return compressed.Close()
}
