package manifest

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxBytes is the most that all the files together may hold. A cluster stores no object over 1.5 MiB.
	MaxBytes = 4 << 20
	// maxExpanded is the most that they may come to with every alias written out.
	maxExpanded = 4 * MaxBytes
	maxDepth    = 100
	// nodeWeight is what a value costs beyond its text.
	nodeWeight = 16
)

// scale adds up the size of documents before any alias is expanded.
type scale struct{ total int }

// weigh stops at the limit, so it ends soon even for an anchor that holds its own alias.
func (s *scale) weigh(node *yaml.Node, depth int) error {
	if s.total += nodeWeight + len(node.Value); s.total > maxExpanded {
		return fmt.Errorf("with their aliases written out the documents pass the limit of %d MiB: give fewer files, or use fewer aliases", maxExpanded>>20)
	}
	if depth > maxDepth {
		return fmt.Errorf("the document is nested more than %d deep: check its brackets, and that no anchor holds its own alias", maxDepth)
	}
	if node.Alias != nil {
		return s.weigh(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		if err := s.weigh(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
