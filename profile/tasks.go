package profile

import (
	"time"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// taskCounts is the last look at a process's tasks that no thread ran. It
// stands for their wall time until the next, since a look at many takes long.
type taskCounts struct {
	tasks map[*entry]int
	owed  time.Duration
	next  time.Time
}

func (c *taskCounts) count(elapsed, period time.Duration) {
	c.owed += elapsed
	samples := take(&c.owed, period, c.owed)
	for e, tasks := range c.tasks {
		e.Count += samples * tasks
	}
}

// countTasks counts the wall time of the tasks that are in the program's own code, under their kind's name.
func (p *poller) countTasks(s *subject, elapsed time.Duration) {
	const share = 5 // of sonde's time that goes to looks, as one in so many
	if began := time.Now(); began.After(s.tasks.next) {
		s.tasks.tasks = map[*entry]int{}
		entries := map[*stack.Frame]*entry{} // tasks share their frames
		for _, t := range s.walker.Tasks(&process.Snapshot{Memory: s.NewCache()}, nil) {
			if t.OwnFrame() == nil {
				continue
			}
			if entries[&t.Frames[0]] == nil {
				anonymous := stack.Thread{Frames: t.Frames, Truncated: t.Truncated}
				anonymous.Name = t.Task.Plural()
				entries[&t.Frames[0]] = p.tally.entry(s.PID, s, &anonymous)
			}
			s.tasks.tasks[entries[&t.Frames[0]]]++
		}
		s.tasks.next = began.Add(share * time.Since(began))
	}
	s.tasks.count(elapsed, p.profile.Period)
}
