// Package pprof reads and writes the parts of pprof's profile.proto that sonde uses.
//
// github.com/google/pprof/profile compiles twenty regular expressions as it is initialised, which took
// 0.24 ms of every command's 2.7 ms start. The tests have it as their oracle.
package pprof

// A Profile is the message of that name, with its references resolved.
type Profile struct {
	SampleType []ValueType
	Sample     []Sample
	Mapping    []*Mapping
	Location   []*Location
	Function   []*Function

	TimeNanos, DurationNanos int64
	PeriodType               ValueType
	Period                   int64
	// Comments are written, but not read.
	Comments []string
}

// A ValueType says what a value measures.
type ValueType struct{ Type, Unit string }

// A Sample is a stack, innermost first, with a value for each SampleType.
type Sample struct {
	Location []*Location
	Value    []int64
	Label    []Label
}

// A Label has a string, or else a number.
type Label struct {
	Key, Str string
	Num      int64
}

// A Mapping is a file of code. It is written as symbolized, so that pprof does not look for the file.
type Mapping struct {
	ID, Start uint64
	File      string
}

// A Location is one real frame. Its lines are the calls inlined there, and last its own.
type Location struct {
	ID, Address uint64
	Mapping     *Mapping // or nil
	Line        []Line
}

// A Line is a place in a function.
type Line struct {
	Function *Function
	Line     int64
}

// A Function has a name for people, and the linker's.
type Function struct {
	ID                         uint64
	Name, SystemName, Filename string
}

// The numbers of the fields of each message.
const (
	profileSampleType, profileSample, profileMapping, profileLocation, profileFunction, profileString = 1, 2, 3, 4, 5, 6
	profileTime, profileDuration, profilePeriodType, profilePeriod, profileComment                    = 9, 10, 11, 12, 13

	valueTypeType, valueTypeUnit                                 = 1, 2
	sampleLocation, sampleValue, sampleLabel                     = 1, 2, 3
	labelKey, labelStr, labelNum                                 = 1, 2, 3
	mappingID, mappingStart, mappingFile                         = 1, 2, 5
	mappingHasFunctions, mappingHasInlineFrames                  = 7, 10 // with file names and lines between
	locationID, locationMapping, locationAddress, locationLine   = 1, 2, 3, 4
	lineFunction, lineLine                                       = 1, 2
	functionID, functionName, functionSystemName, functionSource = 1, 2, 3, 4
)
