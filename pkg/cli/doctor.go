package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/doctor"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

type doctorReport struct {
	Result   finding.Severity `json:"result"`
	Findings []doctor.Finding `json:"findings"`
}

func (s *invocation) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [SPOKE...]",
		Short: "Check the hub and each spoke, and say how to fix what is wrong",
		Long: `Check the hub with your credentials, and each spoke with the controller's: versions, CRDs,
Kueue's set-up, credentials, rights, the hold and the policy. Name spokes to check only those.`,
		Example: `  kubectl syncer doctor
  kubectl syncer doctor spoke-1 -o json`,
		RunE: func(command *cobra.Command, spokes []string) error {
			in, _, err := s.find(command.Context())
			if err != nil {
				return err
			}
			options := doctor.Options{Spokes: spokes, SpokeTimeout: s.spokeTimeout, Now: time.Now()}
			findings, err := doctor.Check(command.Context(), in, options)
			if err != nil {
				return err
			}
			found, report := tally{}, doctorReport{Result: finding.OK, Findings: findings}
			for _, f := range findings {
				found[f.Severity]++
				report.Result = finding.Worse(report.Result, f.Severity)
			}
			s.conclude(found)
			return s.format.write(command.OutOrStdout(), report, func(p *page) {
				printDoctor(p, findings)
				p.line("%s", found)
			})
		},
	}
}

func printDoctor(p *page, findings []doctor.Finding) {
	p.line("Hub")
	spoke := ""
	for _, f := range findings {
		if f.Spoke != spoke {
			spoke = f.Spoke
			p.gap()
			p.line("Spoke %s", spoke)
		}
		p.finding(f.Finding, f.Check)
	}
	p.gap()
}
