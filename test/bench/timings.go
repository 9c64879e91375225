package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

type timings []time.Duration

// quantile is by nearest rank, so it is always a time that was measured.
func (t timings) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(t))[max(0, int(math.Ceil(q*float64(len(t))))-1)]
}

func (t timings) median() time.Duration { return t.quantile(0.5) }

func (t timings) String() string {
	return fmt.Sprintf("median %s, 90th percentile %s, worst %s", short(t.median()), short(t.quantile(0.9)), short(t.quantile(1)))
}

func short(d time.Duration) string {
	if d.Abs() >= time.Second {
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f ms", 1000*d.Seconds())
}
