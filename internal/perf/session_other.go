//go:build !linux

package perf

import (
	"errors"
	"time"
)

// A Session cannot be opened here.
type Session struct{ UserOnly bool }

// Open fails.
func Open(Config) (*Session, error) { return nil, errors.New("perf events need Linux") }

// Interval is never reached.
func (s *Session) Interval() time.Duration { return 0 }

// Drain is never reached.
func (s *Session) Drain() []Record { return nil }

// Watch is never reached.
func (s *Session) Watch(func(*Record)) {}

// Stop is never reached.
func (s *Session) Stop() time.Duration { return 0 }

// Close is never reached.
func (s *Session) Close() {}

// When returns a record's time.
func (r *Record) When() time.Time { return time.Time{} }
