package cli

import "github.com/spf13/cobra"

// NewRootCommand returns a new command tree for parsing only. It sets a cobra global, so
// parallel tests must not call it.
func NewRootCommand() *cobra.Command { return newRootCommand(new(terminal)) }

// ValuesAnnotation is the flag annotation key that lists completion values.
const ValuesAnnotation = valuesAnnotation
