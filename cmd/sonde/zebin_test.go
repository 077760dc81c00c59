package main

import "testing"

func TestZebin(t *testing.T) { runScripts(t, "zebin", nil, nil) }
