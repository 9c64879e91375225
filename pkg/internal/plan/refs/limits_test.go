package refs_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
)

// times joins n copies of text with commas. In each, # is its number and ^ the one before.
func times(n int, text string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.NewReplacer("#", fmt.Sprint(i+1), "^", fmt.Sprint(i)).Replace(text)
	}
	return strings.Join(parts, ",")
}

func nested(depth int) string {
	return strings.Repeat("pipelineSpec: {tasks: [{name: t, ", depth+1) + "taskSpec: {}" + strings.Repeat("}]}", depth+1)
}

// limitCase is a spec near or past a limit, and the words of its refusal if it gets one.
type limitCase struct{ name, spec, want string }

func limitCases() []limitCase {
	matrix := func(params string) string {
		return `pipelineSpec: {tasks: [{name: t, matrix: {params: [` + params + `]}, taskSpec: {MOUNT<$(params.p1)>>}}]}`
	}
	return []limitCase{
		{"the most objects", `workspaces: [` + times(refs.MaxObjects, "{name: w#, secret: {secretName: s#}}") + `]`, ""},
		{"one more", `workspaces: [` + times(refs.MaxObjects+1, "{name: w#, secret: {secretName: s#}}") + `]`, "more than 256 objects"},
		{"unknown names", `workspaces: [` + times(300, "{name: w#, secret: {secretName: $(x#)}}") + `]`, "more than 256 objects"},
		{"the deepest nesting", nested(refs.MaxNesting), ""},
		{"one deeper", nested(refs.MaxNesting + 1), "nested more than 8"},
		{"the largest matrix", matrix(times(2, "{name: p#, value: ["+times(32, "v")+"]}")), ""},
		{"a matrix of 2^80", matrix(times(80, "{name: p#, value: [a, b]}")), "1024 combinations"},
		{"a matrix of many params", matrix(times(4000, "{name: p#, value: [a]}")), "expand to more"},
		{
			"defaults that double",
			`pipelineSpec: {params: [{name: p0, default: x}, ` + times(80, `{name: p#, default: "$(params.p^)$(params.p^)"}`) + `],
			tasks: [{name: t, taskSpec: {MOUNT<$(params.p80)>>}}]}`,
			"expand to more",
		},
		{
			"the same, leading to no name",
			`pipelineSpec: {params: [{name: p0, default: x}, ` + times(80, `{name: p#, default: "$(params.p^)$(params.p^)"}`) + `],
			tasks: [{name: t, params: [{name: a, value: "$(params.p80)"}], taskSpec: {MOUNT<s>>}}]}`,
			"",
		},
		{
			"an array spliced into itself",
			`params: [{name: l, value: [` + times(5000, `""`) + `]}], pipelineSpec: {tasks: [{name: t,
			params: [{name: m, value: [` + times(5000, `"$(params.l[*])"`) + `]}], taskSpec: {MOUNT<$(params.m[0])>>}}]}`,
			"expand to more",
		},
		{
			"a large pod template for each of many tasks",
			`taskRunTemplate: {podTemplate: {env: [` + times(3000, "{name: e#}") + `]}},
			pipelineSpec: {tasks: [` + times(3000, "{name: t#, taskSpec: {}}") + `]}`,
			"expand to more",
		},
		{
			"a thousand tasks of real size",
			`params: [{name: s, value: push}], taskRunTemplate: {podTemplate: {imagePullSecrets: [{name: pull}]}},
			pipelineSpec: {tasks: [` + times(1000, `{name: t#, params: [{name: p, value: "$(params.s)"}],
			taskSpec: {steps: [{envFrom: [`+times(5, `{secretRef: {name: "$(params.p)-x"}}`)+`]}]}}`) + `]}`,
			"",
		},
	}
}

func TestLimits(t *testing.T) {
	for _, test := range limitCases() {
		t.Run(test.name, func(t *testing.T) {
			got := refs.Find(parse(t, "{spec: {"+test.spec+"}}")).TooLarge
			if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func BenchmarkLimits(b *testing.B) {
	for _, test := range limitCases() {
		b.Run(test.name, func(b *testing.B) {
			run := parse(b, "{spec: {"+test.spec+"}}")
			b.ReportAllocs()
			for b.Loop() {
				refs.Find(run)
			}
		})
	}
}

func BenchmarkFind(b *testing.B) {
	params := times(12, `{name: p#, value: "$(params.p#)"}`)
	for name, task := range map[string]string{
		"resolved": `taskRef: {resolver: bundles, params: [{name: bundle, value: example/task}, {name: name, value: t}]}`,
		"inline": `taskSpec: {MOUNT<$(params.p1)>>, steps: [` +
			times(4, `{name: s, script: "`+strings.Repeat("echo $(params.p2) $(date); ", 80)+`"}`) + `]}`,
	} {
		run := parse(b, `{metadata: {annotations: {pipelinesascode.tekton.dev/git-auth-secret: auth}},
			spec: {workspaces: [{name: git, secret: {secretName: auth}}], pipelineSpec: {params: [`+times(30, "{name: p#, default: v#}")+`],
			tasks: [`+times(18, "{name: t#, workspaces: [{name: git}], params: ["+params+"], "+task+"}")+`]}}}`)
		b.Run("18 tasks "+name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				refs.Find(run)
			}
		})
	}
}
