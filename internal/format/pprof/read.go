package pprof

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/internal/format/protobuf"
)

// ErrNotPprof is Parse's error for data that is no such message. Any other is for one that is damaged.
var ErrNotPprof = errors.New("it is not pprof")

// A decoder keeps its first error.
type decoder struct {
	err       error
	strings   []string
	mappings  map[uint64]*Mapping
	functions map[uint64]*Function
	locations map[uint64]*Location
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *decoder) fields(data []byte) protobuf.Decoder {
	return protobuf.Decoder{Rest: data, Err: &d.err}
}

// scalars returns a message's first numeric fields, by tag.
func (d *decoder) scalars(data []byte) (numbers [6]uint64) {
	for f := d.fields(data); f.Next(); {
		if f.Field < uint64(len(numbers)) {
			numbers[f.Field] = f.Number
		}
	}
	return numbers
}

func (d *decoder) string(index uint64) string {
	if index >= uint64(len(d.strings)) {
		d.failf("there is no string %d", index)
		return ""
	}
	return d.strings[index]
}

func (d *decoder) valueType(data []byte) ValueType {
	n := d.scalars(data)
	return ValueType{d.string(n[valueTypeType]), d.string(n[valueTypeUnit])}
}

func define[T any](d *decoder, byID map[uint64]*T, kind string, id uint64, value *T) *T {
	if id == 0 || byID[id] != nil {
		d.failf("a %s has the ID %d, which is taken", kind, id)
	}
	byID[id] = value
	return value
}

// Parse reads a profile that is not compressed.
func Parse(data []byte) (*Profile, error) {
	p := new(Profile)
	d := &decoder{mappings: map[uint64]*Mapping{}, functions: map[uint64]*Function{}, locations: map[uint64]*Location{}}
	// Fields come in any order, so each pass takes those that refer only to what the earlier ones did.
	hasTypes := false
	for f := d.fields(data); f.Next(); {
		if hasTypes = hasTypes || f.Field == profileSampleType; f.Field == profileString {
			d.strings = append(d.strings, string(f.Bytes))
		}
	}
	if d.err != nil || !hasTypes || len(d.strings) == 0 || d.strings[0] != "" {
		return nil, ErrNotPprof
	}
	for f := d.fields(data); f.Next(); {
		d.readPlain(p, &f)
	}
	for f := d.fields(data); f.Next(); {
		if f.Field == profileLocation {
			p.Location = append(p.Location, d.location(f.Bytes))
		}
	}
	for f := d.fields(data); f.Next(); {
		if f.Field == profileSample {
			p.Sample = append(p.Sample, d.sample(f.Bytes, len(p.SampleType)))
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	return p, nil
}

// readPlain takes the fields that refer to nothing but strings.
func (d *decoder) readPlain(p *Profile, f *protobuf.Decoder) {
	switch f.Field {
	case profileSampleType:
		p.SampleType = append(p.SampleType, d.valueType(f.Bytes))
	case profileMapping:
		n := d.scalars(f.Bytes)
		m := &Mapping{n[mappingID], n[mappingStart], d.string(n[mappingFile])}
		p.Mapping = append(p.Mapping, define(d, d.mappings, "mapping", m.ID, m))
	case profileFunction:
		n := d.scalars(f.Bytes)
		function := &Function{n[functionID], d.string(n[functionName]), d.string(n[functionSystemName]), d.string(n[functionSource])}
		p.Function = append(p.Function, define(d, d.functions, "function", function.ID, function))
	case profileTime:
		if p.TimeNanos != 0 {
			d.failf("it is several profiles in one file")
		}
		p.TimeNanos = int64(f.Number)
	case profileDuration:
		p.DurationNanos = int64(f.Number)
	case profilePeriodType:
		p.PeriodType = d.valueType(f.Bytes)
	case profilePeriod:
		p.Period = int64(f.Number)
	}
}

func (d *decoder) location(data []byte) *Location {
	n := d.scalars(data)
	l := &Location{ID: n[locationID], Address: n[locationAddress], Mapping: d.mappings[n[locationMapping]]}
	for f := d.fields(data); f.Next(); {
		if f.Field != locationLine {
			continue
		}
		line := d.scalars(f.Bytes)
		function := d.functions[line[lineFunction]]
		if function == nil {
			d.failf("there is no function %d", line[lineFunction])
		}
		l.Line = append(l.Line, Line{function, int64(line[lineLine])})
	}
	return define(d, d.locations, "location", l.ID, l)
}

func (d *decoder) sample(data []byte, values int) (s Sample) {
	for f := d.fields(data); f.Next(); {
		switch f.Field {
		case sampleLocation:
			s.Location = slices.Grow(s.Location, len(f.Bytes)/2)
			for id := range f.Numbers() {
				l := d.locations[id]
				if l == nil {
					d.failf("there is no location %d", id)
				}
				s.Location = append(s.Location, l)
			}
		case sampleValue:
			for value := range f.Numbers() {
				s.Value = append(s.Value, int64(value))
			}
		case sampleLabel:
			n := d.scalars(f.Bytes)
			s.Label = append(s.Label, Label{d.string(n[labelKey]), d.string(n[labelStr]), int64(n[labelNum])})
		}
	}
	if len(s.Value) != values {
		d.failf("a sample has %d values for %d types", len(s.Value), values)
	}
	return s
}
