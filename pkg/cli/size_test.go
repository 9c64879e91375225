package cli

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

// repeat fills in the format's one verb with each number below count.
func repeat(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

const (
	runHead  = "---\napiVersion: tekton.dev/v1\nkind: PipelineRun\nmetadata: {name: r%d}\n"
	globRepo = "---\napiVersion: pipelinesascode.tekton.dev/v1alpha1\nkind: Repository\n" +
		"metadata: {name: app, annotations: {syncer.tekton.dev/configmaps: 'c*'}}\n"
)

// longList is a List of ConfigMaps, and runs whose policy lists them all.
func longList(runs, items int) string {
	return repeat(runs, runHead+"spec: {pipelineSpec: {}}\n") + globRepo + "---\napiVersion: v1\nkind: List\nitems:\n" +
		repeat(items, "- {apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}\n")
}

// sharedPipeline is runs of one Pipeline, none of whose tasks waits for its pre-step.
func sharedPipeline(runs, tasks int) string {
	return repeat(runs, runHead+"spec: {pipelineRef: {name: p}}\n") +
		"---\napiVersion: tekton.dev/v1\nkind: Task\nmetadata: {name: t}\nspec: {steps: [{name: s}]}\n" +
		"---\napiVersion: tekton.dev/v1\nkind: Pipeline\nmetadata: {name: p}\nspec:\n  tasks:\n" +
		"  - {name: sync, taskRef: {apiVersion: syncer.tekton.dev/v1alpha1, kind: SecretSync}}\n" +
		repeat(tasks, "  - {name: t%d, taskRef: {name: t}}\n")
}

func TestOutputDoesNotGrowWithTheTasksThatRunsShare(t *testing.T) {
	few, _, _ := run(t, sharedPipeline(4, 21), "explain", "-f", "-")
	many, _, code := run(t, sharedPipeline(4, 1000), "explain", "-f", "-")
	if code != exitOK || strings.Count(many, "\n") != strings.Count(few, "\n") || !strings.Contains(many, "There are 990 more") {
		t.Errorf("exit code %d:\n%s", code, many)
	}
}

type counter struct{ bytes int }

func (c *counter) Write(p []byte) (int, error) {
	c.bytes += len(p)
	return len(p), nil
}

// Each shape comes at a tenth of its size too, and its MB/s should be no worse at the whole.
func BenchmarkExplainFiles(b *testing.B) {
	for _, tc := range []struct{ name, text string }{
		{"List/5000", longList(1, 5000)},
		{"List/50000", longList(1, 50000)},
		{"RunsAndList/26x5000", longList(26, 5000)},
		{"RunsAndList/256x50000", longList(256, 50000)},
		{"SharedPipeline/26x500", sharedPipeline(26, 500)},
		{"SharedPipeline/256x5000", sharedPipeline(256, 5000)},
		{"SharedPipelineByPaC/26x500", sharedPipeline(26, 500) + globRepo},
		{"SharedPipelineByPaC/256x5000", sharedPipeline(256, 5000) + globRepo},
	} {
		b.Run(tc.name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(tc.text)))
			var out counter
			for b.Loop() {
				if Run(b.Context(), []string{"explain", "-f", "-"}, strings.NewReader(tc.text), &out, io.Discard) == exitError {
					b.Fatal("the input was refused")
				}
			}
			b.ReportMetric(float64(out.bytes/b.N), "printed-B/op")
		})
	}
}
