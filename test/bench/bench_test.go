package main

import (
	"testing"
	"time"
)

func TestQuantilesAreMeasuredTimes(t *testing.T) {
	times := timings{9, 1, 8, 2, 7, 3, 6, 4, 5, 10}
	for q, want := range map[float64]time.Duration{0: 1, 0.5: 5, 0.9: 9, 0.91: 10, 1: 10} {
		if got := times.quantile(q); got != want {
			t.Errorf("quantile(%v) = %d, want %d", q, got, want)
		}
	}
}

func TestParseUsage(t *testing.T) {
	const stat = "42 (a) b) S 1 42 42 0 -1 4194304 900 0 3 0 150 25 7 7 20 0 9 0"
	const status = "VmPeak:\t 999999 kB\nVmHWM:\t   81920 kB\nVmRSS:\t   61440 kB\nRssAnon:\t   20992 kB\n"
	want := usage{cpu: 1750 * time.Millisecond, peak: 80, resident: 60, anonymous: 20.5}
	if got, err := parseUsage(stat, status); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if _, err := parseUsage(stat, "VmRSS: 1 kB"); err == nil {
		t.Error("a status without the peak passed for a reading")
	}
}

func TestChooseRefusesAnUnknownScenario(t *testing.T) {
	if chosen, err := choose("hold, burst"); err != nil || len(chosen) != 2 || chosen[1].name != "burst" {
		t.Errorf("got %v, %v; want hold and burst", chosen, err)
	}
	if _, err := choose("bursts"); err == nil {
		t.Error("an unknown scenario was accepted")
	}
}
