// Command flowsieve finds intrusions in network flow records.
package main

import (
	"os"

	"github.com/flowsieve/flowsieve/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
