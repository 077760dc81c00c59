package main

// static int twice(int n) { return 2 * n; }
import "C"

var _ = C.twice(1)
