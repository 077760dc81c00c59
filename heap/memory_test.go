package heap

import (
	"errors"
	"testing"
	"testing/fstest"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
)

func TestABuilderGivesUpBeforeMemoryRunsOut(t *testing.T) {
	request := &Request{system: fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 163840 kB\nMemAvailable: 30720 kB\n")}}}
	if request.Spare() != 20<<20 || request.Afford(20<<20) != nil || request.Afford(Need(1e6, 0)) == nil {
		t.Fatalf("%d bytes are spare", request.Spare())
	}
	b := request.NewBuilder()
	s, class := b.Segment(), b.Class(Class{})
	for i := range process.Addr(3e6) {
		s.Object(16*(i+1), class, 16)
	}
	if _, err := b.Build(); !errors.Is(err, advice.ErrAdvised) || len(s.full) > 30 {
		t.Errorf("it kept %d blocks, and says: %v", len(s.full), err)
	}
}
