package main

import "testing"

func TestSnapshot(t *testing.T) { runScripts(t, "snapshot", nil, nil) }
