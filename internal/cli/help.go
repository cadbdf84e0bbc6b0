package cli

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
)

// configureHelpWrapping wraps the help of every command to terminalWidth, which is 0 if the
// output is not a terminal.
func configureHelpWrapping(root *cobra.Command, terminalWidth int) {
	// pflag appends the optional value of every boolean flag, which makes the usage harder to read.
	cobra.AddTemplateFunc("formatFlags", func(flags *pflag.FlagSet, width int) string {
		const optionalValue = "[=true|false]"
		return strings.ReplaceAll(flags.FlagUsagesWrapped(width), optionalValue, strings.Repeat(" ", len(optionalValue)))
	})
	flagUsages := regexp.MustCompile(`(\.\w+)\.FlagUsages `)
	root.SetUsageTemplate(flagUsages.ReplaceAllString(root.UsageTemplate(), fmt.Sprintf("formatFlags $1 %d ", terminalWidth)))
	defaultHelp := root.HelpFunc()
	root.SetHelpFunc(func(command *cobra.Command, args []string) {
		if !strings.Contains(command.CommandPath(), " completion") { // its help contains shell scripts
			command.Long = rewrapParagraphs(command.Long, textfmt.ClampWidth(terminalWidth))
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.DefValue == "[]" && flag.Value.Type() != "stringArray" && flag.Value.Type() != "stringSlice" {
				flag.DefValue = "" // pflag omits it only for some types
			}
		})
		defaultHelp(command, args)
	})
}

// rewrapParagraphs wraps each paragraph of text to terminalWidth, except those that contain
// indented lines.
func rewrapParagraphs(text string, terminalWidth int) string {
	paragraphs := strings.Split(text, "\n\n")
	for i, paragraph := range paragraphs {
		if !strings.Contains("\n"+paragraph, "\n ") {
			paragraphs[i] = textfmt.Wrap("", strings.ReplaceAll(paragraph, "\n", " "), terminalWidth)
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

const valuesAnnotation = "values"

// setCompletionValues sets the shell completion values of the flag called name.
func setCompletionValues(flags *pflag.FlagSet, name string, values ...string) {
	_ = flags.SetAnnotation(name, valuesAnnotation, values) // fails only if the flag is undefined
}

// registerCompletions registers the values from setCompletionValues with cobra.
func registerCompletions(root *cobra.Command) {
	for _, command := range root.Commands() {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if values := flag.Annotations[valuesAnnotation]; values != nil {
				complete := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
				_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // fails only for an undefined or duplicate flag
			}
		})
	}
}
